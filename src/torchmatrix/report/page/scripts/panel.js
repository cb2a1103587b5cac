// The panel at the side, which shows one test or one cell, and the parts that both have.
const panel = byId("panel");
let panelDrawn = Promise.resolve();

const part = (title, ...content) => content.flat().some(Boolean) && [html("h3", {}, title), content];
const folded = (title, content, { open = false } = {}) =>
  content && html("details", open ? { open } : {}, html("summary", {}, title), content);

/** Sets off the lines that pytest marks: where it failed, and with what. */
function textBlock(text) {
  if (!text) return null;
  const pieces = text.split(/^((?:[E>](?: .*)?(?:\n|$))+)/m);
  return html("pre", {}, pieces.map((piece, index) => (index % 2 ? html("b", {}, piece) : piece)));
}

function commandPart(cell, selection) {
  if (!cell.command) return null;
  const command = html("code", {}, cell.command + selection + data.pytest_arguments);
  return html("div", { class: "command" }, html("span", {}, "Reproduce"), command, html("button", { "data-copy": "" }, "Copy"));
}

const logPart = (cell, options) => cell.log && folded(`End of ${cell.log[0]}`, textBlock(cell.log[1]), options);

function findingsPart(keeps) {
  const numbers = [...data.findings.keys()].filter((number) => keeps(data.findings[number]));
  const items = numbers.slice(0, 12).map((number) => {
    const card = byId(`finding-${number + 1}`);
    const link = html("button", { class: "link", onclick: () => showFinding(card) }, data.findings[number].title);
    return html("li", { class: card.classList[1] }, link, " ", card.querySelector(".badge")?.cloneNode(true));
  });
  const rest = numbers.length > items.length && html("li", {}, `and ${spelt(numbers.length - items.length)} more`);
  return items.length > 0 && html("ul", { class: "found" }, items, rest);
}

function showFinding(card) {
  go(CLOSED);
  for (let box = card; box; box = box.parentNode.closest("details")) box.open = true;
  card.querySelector("summary").focus();
  card.scrollIntoView({ block: "center" });
}

function fillPanel(title, content) {
  const isSame = byId("panel-title").textContent === title;
  const tiles = () => [...panel.querySelectorAll(".tile")];
  const focusedTile = tiles().indexOf(document.activeElement);
  const hadFocus = byId("panel-body").contains(document.activeElement);
  replace(byId("panel-title"), title);
  replace(byId("panel-body"), content);
  if (hadFocus) (tiles()[focusedTile] ?? byId("close")).focus({ preventScroll: true });
  if (!isSame) panel.scrollTop = 0;
  for (const column of panel.querySelectorAll(".plot .current")) {
    const frame = column.closest(".scroll");
    frame.scrollLeft = column.offsetLeft - frame.clientWidth / 2;
  }
}

function showPanel(state) {
  const test = state.test ? testNumber(state.test) : -1;
  const about = cellNumber(state.about);
  if (!state.test && !state.about) {
    panel.close();
    return replace(byId("panel-title"));
  }
  if (!panel.open) {
    panel.showModal();
    byId("close").focus(); // `autofocus` would also act as the page loads
  }
  const position = listedTests.indexOf(test);
  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    const other = position < 0 ? undefined : listedTests[position + step];
    byId(id).hidden = position < 0;
    byId(id).setAttribute("aria-disabled", other === undefined);
    const cell = () => (state.cell ? cellNumber(state.cell) : worstCell(other));
    byId(id).onclick = () => other !== undefined && openTest(other, cell(), { small: true });
  }
  if (test >= 0) {
    const cell = cellNumber(state.in) < 0 ? worstCell(test) : cellNumber(state.in);
    panelDrawn = detailsOf(test).then((details) => {
      const isStillWanted = address().test === state.test && address().in === state.in;
      if (isStillWanted) fillPanel(data.tests[test], testPanel(test, cell, details));
    });
  } else if (about >= 0) {
    fillPanel(data.cells[about].id, cellPanel(about));
  } else {
    fillPanel(state.test ?? state.about, html("p", {}, `This run has no such ${state.test ? "test" : "cell"}.`));
  }
}

function startPanel() {
  byId("close").addEventListener("click", () => go(CLOSED));
  panel.addEventListener("click", ({ target }) => target === panel && go(CLOSED));
  panel.addEventListener("close", () => {
    const { test, about } = address(); // Esc closes it without a word to the address.
    if (!panel.open && (test || about)) go(CLOSED);
  });
  panel.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
    if (!ctrlKey && !metaKey) byId({ j: "next", k: "previous" }[key])?.click();
  });
  follow(["test", "in", "about"], showPanel);
}
