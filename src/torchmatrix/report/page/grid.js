// Only a page of rows is ever in the document, which keeps a million results quick to open.
const ROWS_PER_PAGE = data.cells.length > 20 ? 40 : 100;
const MOST_UPRIGHT_COLUMNS = 8;

const having = (outcome) => (_, chosen) => chosen.includes(outcome);
const FILTERS = {
  differ: { title: "tests that differ", keeps: (all, chosen) => all.some((each) => each !== chosen[0]) },
  failed: { title: "failed", keeps: having("failed") },
  flaky: { title: "flaky", keeps: having("flaky") },
  drifted: { title: "drifting", keeps: having("drifted") },
  skipped: { title: "skipped", keeps: having("skipped") },
  all: { title: "all tests", keeps: () => true },
};

const grid = { body: byId("grid").tBodies[0], matches: [], finding: [] };
const rowOutcomes = data.rows.map((row) => row.map((index) => data.cases[index][0]));
// A cell without any result would make every test differ.
const hasResults = data.cells.map((_, cell) => rowOutcomes.some((row) => row[cell] !== "absent"));

function matchingTests(filter, cell = "", query = "") {
  const rowFits = rowOutcomes.map((row) => {
    const outcomes = row.filter((_, index) => hasResults[index]);
    return filter === "finding" || FILTERS[filter].keeps(outcomes, cell === "" ? outcomes : [row[cell]]);
  });
  let tests = filter === "finding" ? grid.finding : [...data.tests.keys()];
  tests = tests.filter((test) => rowFits[data.row_of[test]]);
  for (const word of query.toLowerCase().split(/\s+/).filter(Boolean)) {
    const inCase = data.cases.map(([, message]) => message.toLowerCase().includes(word));
    const inRow = data.rows.map((row) => row.some((index) => inCase[index]));
    tests = tests.filter((test) => inRow[data.row_of[test]] || data.tests[test].toLowerCase().includes(word));
  }
  return tests;
}

function gridRow(test) {
  const marks = rowOutcomes[data.row_of[test]].map((outcome) =>
    html("td", { class: outcome, tabindex: -1, "aria-label": OUTCOMES[outcome].word }, OUTCOMES[outcome].mark));
  return html("tr", {}, html("th", { scope: "row", class: "name" }, data.tests[test]), marks);
}

function showMoreRows() {
  const shown = grid.body.rows.length;
  grid.body.append(...grid.matches.slice(shown, shown + ROWS_PER_PAGE).map(gridRow));
  const [rows, matches, all] = [grid.body.rows, grid.matches, data.tests].map((list) => list.length);
  const first = rows < matches ? `first ${rows.toLocaleString("en")} of ` : "";
  const among = matches < all ? ` among ${all.toLocaleString("en")}` : "";
  byId("shown").textContent = `${first}${matches.toLocaleString("en")} ${matches === 1 ? "test" : "tests"}${among}`;
  byId("more").hidden = rows === matches;
}

function refreshGrid() {
  grid.matches = matchingTests(byId("filter").value, byId("cell-filter").value, byId("search").value);
  grid.body.replaceChildren();
  showMoreRows();
  grid.body.querySelector("td")?.setAttribute("tabindex", 0);
}

function showFinding(number, title) {
  grid.finding = data.findings[number];
  byId("filter").querySelector("[value=finding]")?.remove();
  byId("filter").append(html("option", { value: "finding" }, title));
  byId("filter").value = "finding";
  byId("search").value = "";
  refreshGrid();
  byId("tests").scrollIntoView();
  focusMark(grid.body.querySelector(".failed, .flaky, .drifted") ?? grid.body.querySelector("td"));
}

/** The grid is one tab stop, within which the arrow keys move. */
function focusMark(mark) {
  grid.body.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
  mark.setAttribute("tabindex", 0);
  mark.focus();
}

function inspectMark(mark) {
  focusMark(mark);
  inspectTest(grid.matches[mark.parentNode.sectionRowIndex], mark.cellIndex - 1);
}

function onGridKey(event) {
  const [row, column] = [event.target.parentNode.sectionRowIndex, event.target.cellIndex];
  const destination = {
    ArrowUp: [row - 1, column],
    ArrowDown: [row + 1, column],
    ArrowLeft: [row, Math.max(1, column - 1)],
    ArrowRight: [row, column + 1],
    Home: [row, 1],
    End: [row, data.cells.length],
  }[event.key];
  if (destination) {
    if (destination[0] === grid.body.rows.length) showMoreRows();
    focusMark(grid.body.rows[destination[0]]?.cells[destination[1]] ?? event.target);
  } else if (event.key === "Enter" || event.key === " ") {
    inspectMark(event.target);
  } else {
    return;
  }
  event.preventDefault();
}

function startGrid() {
  const dense = data.cells.length > MOST_UPRIGHT_COLUMNS;
  const headings = data.cells.map((cell) =>
    html("th", { scope: "col", title: cell.id }, html("span", {}, dense ? shortLabel(cell.label) : cell.label.join("\n"))));
  byId("grid").classList.toggle("dense", dense);
  byId("grid").tHead.append(html("tr", {}, html("th", { scope: "col" }, "Test"), headings));
  byId("legend").append(...Object.entries(OUTCOMES).map(([outcome, { mark, word }]) =>
    html("span", { class: outcome }, html("b", {}, mark), ` ${word}`)));
  byId("cell-filter").append(...data.cells.map((cell, index) => html("option", { value: index }, cell.id)));
  byId("filter").append(...Object.entries(FILTERS).map(([value, { title }]) => html("option", { value }, title)));
  byId("filter").value = ["differ", "failed"].find((filter) => matchingTests(filter).length) ?? "all";

  let filterChosen = false;
  const opening = byId("filter").value;
  byId("filter").addEventListener("change", () => {
    filterChosen = true;
    refreshGrid();
  });
  byId("search").addEventListener("input", () => {
    // Whoever types a name expects to find it, whether or not that test differs.
    if (!filterChosen) byId("filter").value = byId("search").value ? "all" : opening;
    refreshGrid();
  });
  byId("cell-filter").addEventListener("change", refreshGrid);
  byId("more").addEventListener("click", showMoreRows);
  grid.body.addEventListener("click", ({ target }) => target.matches("td") && inspectMark(target));
  grid.body.addEventListener("keydown", onGridKey);
  refreshGrid();
}
