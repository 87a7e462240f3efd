// The address holds the whole state, after its "#". Each part of the page asks the server about
// the keys that it depends on. Text from the data only ever goes into text nodes.
"use strict";

const TOKEN = new URLSearchParams(location.search).get("token");
const FILTERS = ["find", "verdict", "low", "high", "by", "group", "spot"];
const ROW = ["model", "class", "row"];
const $ = (selector) => document.querySelector(selector);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}
const button = (text, onclick, properties = {}) =>
  element("button", {type: "button", onclick, ...properties}, text);
const badge = (verdict, text) => element("span", {className: `badge ${verdict}`}, text);

function showProblem(input, text) {
  document.getElementById(input.getAttribute("aria-describedby")).textContent = text ?? "";
  input.ariaInvalid = Boolean(text);
}

// State

let state = new URLSearchParams();
let lastEdited = null;
let pendingWrite = null;

// The entries with these keys. A key that ends in ":" stands for all that begin so.
const pick = (...keys) => [...state].filter(([name]) =>
  keys.some((key) => (key.endsWith(":") ? name.startsWith(key) : name === key)));
const group = (prefix) => pick(prefix).map(([key, value]) => [key.slice(prefix.length), value]);
const under = (prefix, entries) => entries.map(([name, value]) => [prefix + name, value]);
const removed = (...keys) => pick(...keys).map(([key]) => [key, null]);

function changed(changes) {
  const next = new URLSearchParams(state);
  for (const [key, value] of changes) value === null ? next.delete(key) : next.set(key, value);
  next.sort();
  return next;
}

// A run of edits in one control is one step for Back. Browsers limit how often a page may write
// its address, so the rest of a run is written in arrears.
function go(changes, control = null) {
  const next = changed(changes);
  if (`${next}` === `${state}`) return;
  if (control && control === lastEdited) {
    pendingWrite ??= setTimeout(writeAddress, 300);
  } else {
    writeAddress();
    history.pushState(null, "", `#${next}`);
  }
  [state, lastEdited] = [next, control];
  render();
}

function writeAddress() {
  if (pendingWrite) history.replaceState(null, "", `#${state}`);
  clearTimeout(pendingWrite);
  pendingWrite = null;
}

function readAddress() {
  clearTimeout(pendingWrite);
  [state, lastEdited, pendingWrite] = [new URLSearchParams(location.hash.slice(1)), null, null];
  state.sort();
  render();
}

// Questions

const asked = new Map();

// Show the answer in its section, unless a newer question of this kind was asked meanwhile.
// Resolves to whether it is still the newest. A question that was answered is not asked again.
function ask(kind, entries, show) {
  const section = document.getElementById(kind);
  const query = `${new URLSearchParams(entries)}`;
  if (asked.get(kind)?.query === query) return asked.get(kind).done;
  drop(kind);
  const question = {query, controller: new AbortController()};
  asked.set(kind, question);
  section.ariaBusy = true;
  question.done = (async () => {
    const answer = await fetched(`api/${kind}?token=${TOKEN}&${query}`, question.controller.signal);
    if (asked.get(kind) !== question) return false;
    section.querySelector(":scope > .error").textContent = answer.error ?? "";
    section.classList.toggle("failed", "error" in answer);
    if ("error" in answer) question.query = null;
    else await show(answer);
    if (asked.get(kind) !== question) return false;
    section.ariaBusy = false;
    return true;
  })();
  return question.done;
}

function drop(kind) {
  asked.get(kind)?.controller.abort();
  asked.delete(kind);
  document.getElementById(kind).ariaBusy = false;
}

async function fetched(address, signal) {
  try {
    return await (await fetch(address, {signal})).json();
  } catch {
    return {error: "The explorer does not answer. If it was closed, start it again."};
  }
}

function render() {
  const isRow = state.has("row");
  const hasTurned = $("#detail").hidden === isRow;
  [$("#list").hidden, $("#detail").hidden, $("#to-list").hidden] = [isRow, !isRow, !isRow];
  for (const control of document.querySelectorAll("[data-key]")) {
    setValue(control, state.get(control.dataset.key) ?? control.options?.[0]?.value ?? "");
  }
  if (hasTurned) {
    scrollTo(0, 0);
    $("#title").focus();
  }
  isRow ? renderRow() : renderList();
}

function setValue(control, value) {
  if (control.value !== value) control.value = value; // or the caret would jump
}

// The list of rows

const leaveRow = () => removed("row", "set:", "from:", "advise");
const openRow = (position) => go([...leaveRow(), ["row", position]]);
let shownRows = {};

async function renderList() {
  $("#title").textContent = "Find a row";
  $("#clear").hidden = !pick(...FILTERS).length;
  markSpot();
  await ask("rows", pick("model", "class", "sort", "page", ...FILTERS), showRows);
  if ($("#spots")) ask("spots", pick("model"), showSpots);
}

function showRows(answer) {
  shownRows = answer;
  const {positions, columns, page} = answer;
  const spot = state.has("spot") ? `, in weak spot ${Number(state.get("spot")) + 1}` : "";
  $("#count").textContent = answer.count + spot;
  $("#rows-note").textContent = answer.note;
  for (const key of ["low", "high"]) showProblem($(`[data-key=${key}]`), answer.problems[key]);
  const groups = [["", "All"], ...answer.groups].map(([value, text]) => new Option(text, value));
  $("#group").hidden = !answer.groups.length;
  $("#group select").replaceChildren(...groups);
  $("#group select").value = state.get("group") ?? "";
  $("#page").textContent = `Page ${page + 1} of ${answer.n_pages.toLocaleString("en")}`;
  [$("#previous").disabled, $("#next").disabled] = [page === 0, page + 1 === answer.n_pages];

  const headings = columns.map(([className, text]) => element("th", {className}, text));
  const lines = positions.map((position, line) => {
    const href = `#${changed([["row", position]])}`;
    const cells = columns.map(([className, , texts]) => element(
      "td", {className}, className === "id" ? element("a", {href}, texts[line]) : texts[line]));
    return element("tr", {onclick: following(() => openRow(position))}, ...cells);
  });
  $("#table").replaceChildren(
    element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...lines));

  drop("verdicts");
  const cells = document.querySelectorAll("td.verdict");
  const fill = ({verdicts}) => verdicts.forEach((v, k) => cells[k].replaceChildren(badge(...v)));
  if (cells.length) ask("verdicts", [...pick("model", "class"), ["positions", positions]], fill);
}

// A click on a link, but for one that asks for a new tab.
const following = (action) => (event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  action();
};

function showSpots({note, spots}) {
  $("#spots-note").textContent = note;
  $("#spot-list").replaceChildren(...spots.map(([rule, detail], k) => {
    const open = () => {
      go([...removed("page", ...FILTERS), ["spot", state.get("spot") === `${k}` ? null : k]]);
      $("#count").focus();
    };
    const heading = element("strong", {}, `${k + 1}. ${rule}`);
    return element("li", {}, heading, element("p", {}, detail), button("Show its rows", open));
  }));
  markSpot();
}

function markSpot() {
  document.querySelectorAll("#spot-list button").forEach((one, k) => {
    one.ariaPressed = state.get("spot") === `${k}`;
  });
}

// One row

const fields = new Map();
const onScreen = new Set();
let form = {};
let options = [];

async function renderRow() {
  const scenario = pick(...ROW, "set:");
  const hasForm = ask("form", pick(...ROW), showForm);
  $("#title").textContent = $("#form").ariaBusy === "true" ? "…" : form.title ?? "";
  $("#reset").hidden = !pick("set:").length;
  syncFields();
  if (asked.get("trust")?.query !== `${new URLSearchParams(scenario)}`) {
    for (const kind of ["trust", "reasons", "profiles"]) {
      drop(kind);
      document.getElementById(kind).ariaBusy = true;
    }
  }
  renderAdvice();
  // The prediction goes first and alone, so that nothing slows it.
  if (!(await hasForm) || !(await ask("prediction", pick(...ROW, "set:"), showPrediction))) return;
  askProfiles();
  ask("reasons", pick(...ROW, "set:"), showReasons);
  ask("trust", pick(...ROW, "set:"), showTrust);
}

function showPrediction(answer) {
  for (const side of ["before", "now"]) {
    $(`#${side}`).hidden = !answer[side];
    $(`#${side} strong`).textContent = answer[side]?.[0] ?? "";
    $(`#${side} .decision`).textContent = answer[side]?.[1] ?? "";
  }
  $("#now .caption").textContent = answer.before ? "With your changes" : answer.quantity;
  for (const place of document.querySelectorAll(".sentence")) {
    place.replaceChildren(answer.sentence, element("small", {className: "quiet"}, answer.changes));
  }
  const [problems, computed] = [new Map(answer.problems), new Map(answer.computed)];
  for (const [name, field] of fields) {
    if (field.kind === "computed") field.input.value = computed.get(name);
    else showProblem(field.input, problems.get(name));
    const differs = field.kind === "computed" && field.input.value !== field.worded;
    field.card.classList.toggle("changed", differs || answer.changed.includes(name));
    if (field.kind === "computed") {
      field.hint.textContent = differs ? `${field.follows}. Was ${field.worded}` : field.follows;
    }
  }
  const unused = [...problems.keys()].map((name) => fields.get(name)?.label);
  $("#unused").hidden = !unused.length;
  $("#unused").textContent = `Not applied: ${unused.join(", ")}`;
}

function showTrust({now, before, text, evidence, oddity}) {
  $("#verdict").replaceChildren(...(now ? ["Trust: ", badge(...now)] : []), oddity && badge("uncovered", oddity));
  const was = before && element("p", {className: "quiet"}, "As recorded: ", badge(...before));
  $("#trust-answer").replaceChildren(
    element("p", {}, text), element("p", {className: "quiet"}, evidence), was ?? "");
}

function showReasons({lead, sides, before}) {
  const item = ([text, setting, strength]) => element(
    "li", {},
    element("span", {}, element("strong", {}, text || setting), text && setting),
    element("span", {className: "strength"}, element("span", {style: `width: ${100 * strength}%`})));
  $("#reasons-answer").replaceChildren(
    ...sides.flatMap(([side, factors]) => [
      element("h3", {}, `What ${side} it`),
      element("ul", {className: `factors ${side}`}, ...factors.map(item)),
    ]),
    element("p", {className: "quiet"}, lead),
    element("p", {className: "quiet"}, before && `As recorded: ${before}`));
}

// Fields

function showForm(answer) {
  form = answer;
  $("#title").textContent = form.title;
  for (const part of ["#verdict", "#trust-answer", "#reasons-answer"]) $(part).replaceChildren();
  watcher.disconnect();
  for (const field of fields.values()) paribusChart.viewOf(field.chart)?.finalize();
  for (const collection of [fields, onScreen]) collection.clear();
  showPrediction({problems: [], sentence: ""}); // nothing of the last row stays
  form.fields.forEach((field, k) => fields.set(field.name, buildField(field, `field-${k}`)));
  const free = [...fields.values()].filter((field) => field.kind !== "computed");
  $("#fields").replaceChildren(...[...fields.values()].map((field) => field.card));
  $("#vary").replaceChildren(...free.map(buildPermission));
  for (const field of free) watcher.observe(field.card);
  for (const kind of ["prediction", "profiles"]) drop(kind); // which write into the fields
  syncFields();
  searchFields();
}

function buildField(field, id) {
  const key = `set:${field.name}`;
  const set = (value, control) => go([[key, value === field.value ? null : value]], control);
  const choices = (list) => list.map(([value, text]) => new Option(text, value));
  const entry = element("div", {className: `entry ${field.kind}-entry`});
  if (field.kind === "computed") field.input = element("output", {id}, field.worded);
  else if (field.choices) field.input = element("select", {id}, ...choices(field.choices));
  else field.input = element("input", {id, autocomplete: "off"});
  field.input.oninput = () => set(field.input.value, field.input);
  field.input.setAttribute("aria-describedby", `${id}-problem`);
  entry.append(field.input);
  if (field.suggestions) {
    entry.append(element("datalist", {id: `${id}-list`}, ...choices(field.suggestions)));
    field.input.setAttribute("list", `${id}-list`);
  }
  if (field.stops?.length > 1) {
    const ariaLabel = `${field.label}, slider`;
    field.slider = element("input", {type: "range", max: field.stops.length - 1, ariaLabel});
    field.slider.oninput = () => set(field.stops[field.slider.value], field.slider);
    entry.append(field.slider);
  }
  field.hint = element("span", {className: "quiet"}, field.follows);
  field.undo = button("Undo", () => {
    set(field.value);
    field.input.focus();
  }, {className: "plain", hidden: true, ariaLabel: `Undo the change to ${field.label}`});
  field.chart = element("div", {className: "chart"});
  Object.assign(field.chart, {role: "group", ariaLabel: `What-if chart of ${field.label}`});
  field.card = element(
    "div", {className: "card field"},
    element("label", {htmlFor: id}, field.label),
    entry,
    element("p", {className: "problem", id: `${id}-problem`, role: "alert"}),
    element("div", {className: "line"}, field.hint, field.undo),
    field.kind !== "computed" && field.chart,
  );
  field.card.dataset.name = field.name;
  return field;
}

function syncFields() {
  for (const field of fields.values()) {
    if (field.kind === "computed") continue;
    const typed = state.get(`set:${field.name}`);
    const value = typed ?? field.value;
    if (field.choices && ![...field.input.options].some((option) => option.value === value)) {
      field.input.append(new Option(value));
    }
    setValue(field.input, value);
    field.undo.hidden = typed === null;
    const meaning = new Map(field.words).get(value) ?? (value === "" && "missing");
    const hints = [meaning, typed !== null && `was ${field.worded}`, field.note];
    field.hint.textContent = hints.filter(Boolean).join("; ");
    if (field.slider) {
      const key = field.kind === "date" ? String : (text) => Number(text.replaceAll(",", ""));
      field.slider.value = Math.max(0, field.stops.findLastIndex((stop) => key(stop) <= key(value)));
      field.slider.ariaValueText = value;
    }
    const rule = state.get(`vary:${field.name}`);
    field.tick.checked = rule !== null;
    field.direction.hidden = rule === null || !field.has_order;
    field.direction.value = rule ?? "any";
  }
  const ticked = [...fields.values()].filter((field) => field.tick?.checked);
  $("#vary-summary").textContent = ticked.map((field) => field.label).join(", ") || "anything";
}

function searchFields() {
  const wanted = $("#field-search").value.trim().toLowerCase();
  for (const {card, label, name} of fields.values()) {
    card.hidden = !`${label} ${name}`.toLowerCase().includes(wanted);
  }
}

// Charts: only those on screen are asked for and drawn.

const watcher = new IntersectionObserver((entries) => {
  for (const {target, isIntersecting} of entries) {
    onScreen[isIntersecting ? "add" : "delete"](target.dataset.name);
  }
  if (state.has("row") && $("#prediction").ariaBusy === "false") askProfiles();
});

function askProfiles() {
  if (!onScreen.size) return drop("profiles");
  const scenario = pick(...ROW, "set:");
  ask("profiles", [...scenario, ...[...onScreen].sort().map((name) => [`chart:${name}`, ""])], async (answer) => {
    const [question, current] = [asked.get("profiles"), `${scenario}`];
    for (const [name, panel] of answer.panels) {
      if (asked.get("profiles") !== question) return;
      await draw(Object.assign(fields.get(name), {drawnFor: current}), panel, answer.config);
    }
    for (const {chart, drawnFor} of fields.values()) chart.classList.toggle("old", drawnFor !== current);
  });
}

async function draw(field, {template, datasets, domain}, config) {
  const y = [Math.min(domain[0], form.domain[0]), Math.max(domain[1], form.domain[1])];
  const [compiled, view] = [JSON.stringify(template), paribusChart.viewOf(field.chart)];
  // The chart keeps this object, and is drawn from it again when its width changes.
  const values = {datasets, params: [{name: "y", value: y}]};
  if (!view || field.compiled !== compiled) {
    [field.spec, field.compiled] = [{...template, ...values, config}, compiled];
    return paribusChart(field.chart, field.spec);
  }
  const differs = (one, other) => JSON.stringify(one) !== JSON.stringify(other);
  for (const [name, lines] of Object.entries(datasets)) {
    if (differs(lines, field.spec.datasets[name])) view.data(name, lines);
  }
  if (differs(y, view.signal("y"))) view.signal("y", y);
  Object.assign(field.spec, values);
  await view.runAsync();
}

// Advice

function buildPermission(field) {
  const key = `vary:${field.name}`;
  field.tick = element("input", {type: "checkbox"});
  field.tick.onchange = () => go([[key, field.tick.checked ? "any" : null], ["advise", null]], $("#vary"));
  const rules = [["any", "Either way"], ["up", "Only up"], ["down", "Only down"]];
  field.direction = element(
    "select", {ariaLabel: `Direction of ${field.label}`},
    ...rules.map(([value, text]) => new Option(text, value)));
  field.direction.onchange = () => go([[key, field.direction.value], ["advise", null]], $("#vary"));
  return element("li", {}, element("label", {}, field.tick, field.label), field.direction);
}

function renderAdvice() {
  $("#target").hidden = !$("[data-key=goal]").value;
  if (!state.has("advise")) {
    drop("advice");
    $("#advice > .error").textContent = "";
    return showAdvice({});
  }
  const before = asked.get("advice");
  ask("advice", pick(...ROW, "from:", "vary:", "goal", "target"), (answer) => {
    showAdvice(answer);
    if (document.activeElement.closest("#ask")) $("#advice > .answer").scrollIntoView({block: "nearest"});
  });
  if (asked.get("advice") !== before) showAdvice({note: "Searching…"});
  markOptions();
}

// An option starts from the values that were on screen when it was asked for.
const applying = (option) =>
  [...removed("set:"), ...under("set:", [...group("from:"), ...option.changes])];

function showAdvice(answer) {
  options = answer.options ?? [];
  showProblem($("[data-key=target]"), answer.problem);
  $("#advice-note").textContent = answer.note ?? "";
  $("#options").replaceChildren(...options.map((option, k) => element(
    "li", {}, element("p", {}, option.text), button(`Apply option ${k + 1}`, () => go(applying(option))))));
  markOptions();
}

function markOptions() {
  document.querySelectorAll("#options button").forEach((one, k) => {
    one.ariaPressed = `${changed(applying(options[k]))}` === `${state}`;
  });
  const isApplied = $("#options [aria-pressed=true]") || `${group("from:")}` === `${group("set:")}`;
  $("#advice-start").hidden = !options.length || Boolean(isApplied);
}

// Wiring

// What another value of a control makes meaningless.
const OUTDATES = {model: ["spot"], by: ["group"], goal: ["advise"], target: ["advise"]};

for (const control of document.querySelectorAll("[data-key]")) {
  const {key} = control.dataset;
  control.oninput = () => go(
    [...removed("page", ...(OUTDATES[key] ?? [])), [key, control.value || null]],
    control.tagName === "INPUT" ? control : null);
}
$("#search").onsubmit = async (event) => {
  event.preventDefault();
  const question = asked.get("rows");
  if (await question.done && question.query !== null && shownRows.match !== null) openRow(shownRows.match);
};
$("#ask").onsubmit = (event) => {
  event.preventDefault();
  go([...removed("from:"), ...under("from:", group("set:")), ["advise", ""]]);
};
$("#save").onclick = async () => {
  drop("report");
  $("#save").textContent = "Preparing…";
  const isNewest = await ask("report", [...state], ({name, html}) => {
    const href = URL.createObjectURL(new Blob([html], {type: "text/html"}));
    element("a", {href, download: name}).click();
    setTimeout(URL.revokeObjectURL, 60_000, href);
  });
  if (isNewest) $("#save").textContent = "Save report";
};
$("#to-list").onclick = following(() => go(leaveRow()));
$("#clear").onclick = () => go(removed("page", ...FILTERS));
$("#previous").onclick = () => go([["page", shownRows.page - 1]]);
$("#next").onclick = () => go([["page", shownRows.page + 1]]);
$("#reset").onclick = () => go(removed("set:"));
$("#field-search").oninput = searchFields;
addEventListener("popstate", readAddress);
addEventListener("beforeunload", writeAddress);
addEventListener("change", writeAddress);
readAddress();
