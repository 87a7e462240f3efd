"""Rebuild src/paribus/plots/vega/, the script that draws charts inside a page. It needs npm."""

import json
import subprocess
import tempfile
import textwrap
from pathlib import Path

TARGET = Path(__file__).parents[1] / "src" / "paribus" / "plots" / "vega"
# Those of vl-convert, so that a page and a picture look alike.
PACKAGES = ["vega@6.2.0", "vega-lite@6.4.1", "vega-embed@7.0.2"]
BUNDLER = "esbuild@0.25.10"
ENTRY = """
import * as vega from "vega";
import * as vegaLite from "vega-lite";
import vegaEmbed from "vega-embed";
Object.assign(window, {vega, vegaLite, vegaEmbed});
"""


def notices(packages: set[Path]) -> str:
    """Each package under its licence. Those that differ only in the copyright share one text."""
    holders: dict[str, list[str]] = {}
    for package in sorted(packages):
        about = json.loads((package / "package.json").read_text())
        lines = "\n".join(f.read_text() for f in package.glob("[Ll][Ii][Cc][Ee]*")).splitlines()
        rights = [line for line in lines if line.startswith("Copyright")]
        terms = " ".join(" ".join(line for line in lines if line not in rights).split())
        named = f"{about['name']} {about['version']} ({about['license']}). {' '.join(rights)}"
        holders.setdefault(terms, []).append(named.strip())
    parts = ("\n".join([*names, "", textwrap.fill(terms, 100)]) for terms, names in holders.items())
    return f"\n\n{'-' * 100}\n\n".join(parts) + "\n"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "entry.js").write_text(ENTRY)
        install = ["npm", "install", "--ignore-scripts", "--prefix", name, *PACKAGES, BUNDLER]
        subprocess.run(install, check=True)
        options = [
            "--bundle",
            "--minify",
            "--metafile=meta.json",
            f"--outfile={TARGET}/bundle.js",
        ]
        subprocess.run(["npx", "esbuild", "entry.js", *options], cwd=folder, check=True)
        packages = set()
        for source in json.loads((folder / "meta.json").read_text())["inputs"]:
            above, found, below = source.rpartition("node_modules/")
            if found:
                packages.add(folder / above / found / below.split("/")[0])
        (TARGET / "LICENSES.txt").write_text(notices(packages))


if __name__ == "__main__":
    main()
