// paribusChart(place, spec) draws a Vega-Lite chart in an element, and resolves once it is there.
// The chart is laid out anew for the width it has, since scaling it down would shrink its text.
// A mark tells of itself on hover, on a tap and on the arrow keys.
(() => {
  const NARROW = 560, AXES = 75, LINE = 15;
  const pen = document.createElement("canvas").getContext("2d");
  const charts = new WeakMap();

  function wrapped(text, width, size, weight = "") {
    pen.font = `${weight} ${size}px Helvetica, Arial, Liberation Sans, sans-serif`;
    const fits = line => pen.measureText(line).width <= width;
    const lines = [];
    for (let word of String(text).split(" ")) {
      if (lines.length && fits(`${lines.at(-1)} ${word}`)) {
        lines.push(`${lines.pop()} ${word}`);
        continue;
      }
      while (!fits(word) && word.length > 1) {
        let cut = word.length - 1;
        while (cut > 1 && !fits(word.slice(0, cut))) cut--;
        lines.push(word.slice(0, cut));
        word = word.slice(cut);
      }
      lines.push(word);
    }
    return lines;
  }

  const rewrapped = (lines, ...how) => [lines].flat().flatMap(line => wrapped(line, ...how));
  const panelsOf = view => view.vconcat || view.hconcat || view.concat || [];
  const layersOf = view => [view, ...(view.layer || []).flatMap(layersOf)];
  const channels = (view, name) => layersOf(view).map(layer => layer.encoding?.[name]).filter(Boolean);

  function fitTitle(view, width, isChart) {
    if (!view.title) return;
    const title = (view.title = view.title.text ? view.title : {text: view.title});
    const lines = text => (isChart ? [text].flat().join(" ") : text);
    title.text = rewrapped(lines(title.text), width, title.fontSize || 15, "bold");
    if (title.subtitle) title.subtitle = rewrapped(lines(title.subtitle), width, 12);
  }

  // Names go above their marks, where they have the whole width.
  function liftNames(view, width, before) {
    const axes = channels(view, "y").filter(y => y.type === "nominal" || y.type === "ordinal");
    if (!axes.length || channels(view, "x").some(x => x.type === "nominal")) return;
    const beside = before && channels(before, "y").find(y => y.field === axes[0].field);
    if (axes[0].axis === null && !beside) return;
    const names = axes[0].scale?.domain || [];
    const linesOf = name => rewrapped(String(name).split("\n"), width, 11).slice(0, 5);
    const lines = names.map(linesOf), nLines = Math.max(1, ...lines.map(some => some.length));
    const marks = Math.min(view.height?.step || 20, channels(view, "yOffset").length ? 40 : 18);
    const step = marks + 13 * nLines + 8, gap = 1 - marks / step;
    view.height = {step, for: "position"};
    for (const y of axes) {
      y.scale = {...y.scale, type: "band", paddingInner: gap, paddingOuter: gap / 2, align: 1};
      y.axis = {
        title: null, ticks: false, domain: false, grid: false, zindex: 1, labelOverlap: false,
        labelAlign: "left", labelBaseline: "bottom", labelPadding: 0, labelLimit: width,
        labelLineHeight: 13, labelOffset: -marks / 2 - 1,
      };
      if (!names.length) continue;
      // Vega hangs further lines below the first, so each name is filled up from above.
      const filled = lines.map(some => [...Array(nLines - some.length).fill(""), ...some]);
      y.axis.labelOffset -= 13 * (nLines - 1);
      y.axis.labelExpr = `${JSON.stringify(filled)}[indexof(${JSON.stringify(names)}, datum.value)]`;
    }
  }

  function fitLegends(view, width) {
    for (const name of ["color", "fill", "strokeDash", "shape"]) {
      for (const channel of channels(view, name)) {
        if (!channel.field || channel.legend === null) continue;
        const longest = Math.max(0, ...(channel.scale?.domain || []).map(name => `${name}`.length));
        const columns = channel.type === "quantitative" ? {} : {columns: longest > 18 ? 1 : 2};
        channel.legend = {...channel.legend, ...columns, titleLimit: width, labelLimit: width - 30};
      }
    }
  }

  // With `plot`, panels go under one another at that width. Without, each line of them loses `cut`.
  function fit(view, room, plot, cut, before) {
    const panels = panelsOf(view);
    let columns = 1;
    if (panels.length && !view.vconcat) {
      const widest = Math.max(...panels.map(panel => panel.width || 300));
      const most = Math.min(view.columns || panels.length, panels.length);
      columns = plot ? 1 : Math.max(1, Math.min(most, Math.floor(room / (widest + 50))));
      if (columns < most) {
        delete view.hconcat;
        Object.assign(view, {concat: panels, columns, spacing: 24});
        const title = panels[0].encoding?.y?.axis?.title;
        panels.forEach((panel, k) => {
          if (title && panel.encoding?.y?.axis) panel.encoding.y.axis.title = k % columns ? null : title;
        });
      }
    }
    panels.forEach((panel, k) => {
      fit(panel, room, plot, cut / columns, view.vconcat ? null : panels[k - 1]);
      if (plot) fitTitle(panel, plot, false);
    });
    if (panels.length) return;
    if (!plot) return void (view.width &&= view.width - cut);
    if (view.height === view.width) view.height = plot;
    view.width = plot;
    liftNames(view, plot, before);
    fitLegends(view, plot);
    for (const x of channels(view, "x")) {
      if (x.axis?.title) x.axis.title = wrapped([x.axis.title].flat().join(" "), plot, 12);
    }
  }

  async function render(spec, room, plot, cut = 0) {
    const {datasets, ...layout} = spec;
    const copy = JSON.parse(JSON.stringify(layout));
    fit(copy, room, plot, cut);
    if (plot) copy.config = {...copy.config, padding: 4};
    fitTitle(copy, room - 30, true);
    const holder = document.createElement("div");
    const options = {actions: false, renderer: "svg", tooltip: false};
    const {view} = await vegaEmbed(holder, {...copy, datasets}, options);
    const width = Number(holder.querySelector("svg").getAttribute("width"));
    holder.style.display = "block";
    return {holder, view, plot, over: width - room};
  }

  async function draw(place, chart) {
    const room = (chart.room = place.clientWidth), turn = ++chart.turn;
    if (!room) return;
    const lone = Math.min(room, NARROW + AXES) - AXES;
    let made = await render(chart.spec, room, room < NARROW ? lone : 0);
    if (!made.plot && made.over > 0 && made.over < room / 6) {
      made.view.finalize();
      made = await render(chart.spec, room, 0, made.over + 6);
    }
    for (let tries = 0; made.over > 0 && tries < 3; tries++) {
      made.view.finalize();
      made = await render(chart.spec, room, made.plot ? Math.max(80, made.plot - made.over - 4) : lone);
    }
    if (turn !== chart.turn) return made.view.finalize();
    chart.view?.finalize();
    chart.view = made.view;
    chart.focus = -1;
    place.replaceChildren(made.holder);
  }

  const tip = document.createElement("div");
  tip.className = "chart-tip";
  tip.setAttribute("role", "status");
  tip.style.cssText = `position: absolute; z-index: 9; max-width: 280px; padding: 6px 10px;
    background: #1f2933; color: #fff; border-radius: 4px; pointer-events: none;
    font: 13px/1.4 Helvetica, Arial, sans-serif; overflow-wrap: anywhere; width: max-content`;

  function tell(mark) {
    const said = mark?.__data__?.tooltip;
    if (!said) return tip.remove();
    const lines = typeof said === "object"
      ? Object.entries(said).filter(([, value]) => !["", "null", "NaN"].includes(`${value}`))
        .map(([name, value]) => `${name}: ${value}`)
      : [said];
    tip.replaceChildren(...lines.map(line => Object.assign(document.createElement("div"), {textContent: line})));
    document.body.append(tip);
    const box = mark.getBoundingClientRect(), most = document.documentElement.clientWidth - 4;
    const left = Math.min(box.left + box.width / 2 - tip.offsetWidth / 2, most - tip.offsetWidth);
    const above = box.top - tip.offsetHeight - 8;
    tip.style.left = `${scrollX + Math.max(4, left)}px`;
    tip.style.top = `${scrollY + (above > 0 ? above : box.bottom + 8)}px`;
  }

  const marksOf = place => [...place.querySelectorAll(".role-mark > *")].filter(
    mark => mark.__data__?.tooltip && !["line", "area"].includes(mark.__data__.mark.marktype));

  // A finger is wide, so it takes the nearest mark. Of several under it, the last drawn is on top.
  function nearest(place, {clientX: x, clientY: y}) {
    let best = null, least = 30;
    for (const mark of marksOf(place)) {
      const box = mark.getBoundingClientRect();
      const gap = Math.hypot(Math.max(box.left - x, 0, x - box.right), Math.max(box.top - y, 0, y - box.bottom));
      const cost = gap + (mark.__data__.opacity === 0 ? 7 : Math.min(12, (box.width * box.height) / 2000));
      if (cost <= least) [best, least] = [mark, cost];
    }
    return best;
  }

  function watch(place, chart) {
    place.tabIndex = 0;
    place.addEventListener("pointermove", event => event.pointerType === "mouse" && tell(event.target));
    place.addEventListener("pointerleave", event => event.pointerType === "mouse" && tell());
    place.addEventListener("click", event => tell(nearest(place, event) || event.target));
    place.addEventListener("blur", () => tell());
    place.addEventListener("keydown", event => {
      const move = {ArrowRight: 1, ArrowLeft: -1}[event.key], marks = move ? marksOf(place) : [];
      if (event.key === "Escape") tell();
      if (!marks.length) return;
      event.preventDefault();
      chart.focus = (Math.max(chart.focus + move, -1) + marks.length) % marks.length;
      tell(marks[chart.focus]);
    });
    new ResizeObserver(() => place.clientWidth !== chart.room && draw(place, chart)).observe(place);
  }

  window.paribusChart = (place, spec) => {
    if (!charts.has(place)) {
      charts.set(place, {turn: 0});
      watch(place, charts.get(place));
    }
    return draw(place, Object.assign(charts.get(place), {spec}));
  };
  // The Vega view that is on show, for a page that puts new data into it.
  paribusChart.viewOf = place => charts.get(place)?.view;
})();
