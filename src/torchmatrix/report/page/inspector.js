const PLOTS_SHOWN = 4;

const part = (title, content) => content && [html("h3", {}, title), content];
const textBlock = (text) => text && html("pre", { tabindex: 0 }, text);

function commandPart(cell, selection) {
  if (!cell.command) return null;
  const command = html("code", {}, cell.command + selection + data.pytest_arguments);
  const copy = html("button", { "data-copy": "" }, "Copy");
  return part("Reproduce", html("div", { class: "command" }, command, copy));
}

const logPart = (cell) => cell.log && part(`End of ${cell.log[0]}`, textBlock(cell.log[1]));

function openInspector(title, ...content) {
  const heading = html("h2", { id: "inspector-title" }, title);
  byId("inspector-body").replaceChildren(html("div", {}, heading, content));
  byId("inspector").showModal();
  byId("inspector").scrollTop = 0;
  for (const block of byId("inspector").querySelectorAll("pre")) {
    if (block.previousSibling.textContent !== "Message") block.scrollTop = block.scrollHeight;
  }
}

/** Lists what differs between two cells, as rows of a name and both values. */
function differences(one, other) {
  const rows = new Map();
  for (const field of ["axes", "variables", "packages"]) {
    for (const name of new Set([...Object.keys(one[field]), ...Object.keys(other[field])])) {
      const values = [one[field][name] ?? "absent", other[field][name] ?? "absent"];
      if (values[0] !== values[1] && !rows.has(name)) rows.set(name, [name, ...values]);
    }
  }
  return [...rows.values()];
}

/** Compares a cell with the most similar one in which the test went the other way. */
function differencePart(cases, index) {
  const wanted = cases[index][0] === "passed" ? "failed" : "passed";
  const [nearest] = data.cells
    .map((cell, other) => ({ cell, other }))
    .filter(({ other }) => cases[other][0] === wanted)
    .map(({ cell, other }) => ({ cell, gap: Math.abs(other - index), rows: differences(cell, data.cells[index]) }))
    .sort((a, b) => a.rows.length - b.rows.length || a.gap - b.gap);
  if (!nearest?.rows.length) return null;
  const title = `Difference from ${nearest.cell.id}, where it ${wanted}`;
  return part(title, table(["", "There", "Here"], nearest.rows));
}

function inspectTest(test, index) {
  const cases = casesOf(test);
  const [outcome, message, detail] = cases[index];
  const { mark, word } = OUTCOMES[outcome];
  const cell = data.cells[index];
  const plots = data.series.filter((series) => series.test === test).slice(0, PLOTS_SHOWN);
  openInspector(
    data.tests[test],
    html("p", { class: `outcome ${outcome}` }, html("b", {}, `${mark} ${word}`), ` in ${cell.id}`),
    part("Message", textBlock(message || (outcome === "absent" && cell.cause))),
    commandPart(cell, data.test_options[test] ?? ` --test '${data.tests[test]}'`),
    part("Traceback", textBlock(detail)),
    differencePart(cases, index),
    plots.map((series) =>
      part(`Error against bound: ${series.name}`, html("div", { class: "scroll" }, plot(series, 720)))),
    outcome !== "passed" && logPart(cell),
  );
}

function inspectCell(index) {
  const cell = data.cells[index];
  const listed = (title, header, rows) => rows.length > 0 && part(title, table(header, rows));
  const stages = cell.stages.map(([name, seconds, note]) => [name, `${seconds.toFixed(1)} s`, note]);
  openInspector(
    cell.id,
    html("p", { class: "outcome" }, cell.result),
    part("Message", textBlock(cell.cause)),
    commandPart(cell, ""),
    listed("Observed", ["Name", "Value"], Object.entries(cell.observed)),
    listed("Stages", ["Stage", "Time", "Note"], stages),
    logPart(cell),
    listed("Variables", ["Name", "Value"], Object.entries(cell.variables)),
    listed("Packages", ["Name", "Version"], Object.entries(cell.packages)),
  );
}
