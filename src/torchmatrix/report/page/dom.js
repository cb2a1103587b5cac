"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

const OUTCOMES = {
  passed: { mark: "✓", word: "passed" },
  failed: { mark: "✕", word: "failed" },
  flaky: { mark: "↻", word: "passed on a retry" },
  drifted: { mark: "↗", word: "passed with a grown error" },
  skipped: { mark: "○", word: "skipped" },
  absent: { mark: "·", word: "no result" },
};

/** Returns a test's outcome, message and traceback in each cell. */
const casesOf = (test) => data.rows[data.row_of[test]].map((index) => data.cases[index]);

// Children that are strings become text nodes: nothing here is ever parsed as HTML.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function table(header, rows) {
  return html(
    "table",
    { class: "plain" },
    html("thead", {}, html("tr", {}, header.map((title) => html("th", { scope: "col" }, title)))),
    html("tbody", {}, rows.map((row) => html("tr", {}, row.map((text) => html("td", { class: "name" }, text))))),
  );
}
