function startPlot() {
  const choice = byId("series");
  const draw = () => byId("plot").replaceChildren(plot(data.series[choice.value], byId("plot").clientWidth));
  choice.append(...data.series.map((series, value) =>
    html("option", { value }, `${data.tests[series.test]}: ${series.name}`)));
  choice.addEventListener("change", draw);
  draw();
}

async function copyCommand(button) {
  const command = button.previousElementSibling;
  getSelection().selectAllChildren(command);
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected"; // Pages served over plain HTTP get no clipboard.
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

document.addEventListener("click", ({ target }) => {
  if (target === byId("inspector")) target.close();
  const button = target.closest("button");
  if (!button) return;
  const { cell, finding, copy } = button.dataset;
  if (cell) inspectCell(Number(cell));
  if (finding) showFinding(Number(finding), button.parentNode.querySelector("strong").textContent);
  if (copy !== undefined) copyCommand(button);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, select") || byId("inspector").open) return;
  event.preventDefault();
  byId("search").focus();
});

// The plot measures the page, which is quicker to lay out before the grid is in it.
if (data.series.length) startPlot();
startGrid();
