// Renders the table of sources, which can be searched and sorted.

const DEFAULT_SOURCE_COUNT = 8;
const SOURCE_PAGE_SIZE = 1000;
const sourceTable = { sortKey: "affected", isDescending: true, limit: DEFAULT_SOURCE_COUNT, rows: [] };

function updateSources(checkName, { actions }, { stops: stoppedRows, flags: flaggedRows }) {
  const countBySource = (rows) =>
    countOccurrences(
      rows.map((row) => data.source_of[row]),
      data.sources.length,
    );
  const affectedCounts = countBySource([...stoppedRows, ...flaggedRows]);
  const keptCounts = countBySource([...actions.keys()].filter((row) => isKept(actions[row])));
  sourceTable.rows = data.sources.map((name, source) => {
    const size = data.sourceSizes[source];
    return { name, size, kept: keptCounts[source] / size, affected: affectedCounts[source] };
  });
  $("sources-check").textContent = checkName;
  $("sources-section").classList.toggle("no-check", checkName === CLEANING_VIEW);
  renderSources();
}

function renderSources() {
  const { sortKey, isDescending, limit } = sourceTable;
  const query = $("source-search").value.trim().toLowerCase();
  const compareValues =
    sortKey === "name" ? new Intl.Collator("en", { numeric: true }).compare : (first, second) => first - second;
  // The rows are in descending size order, so the stable sort breaks ties by size.
  const rows = sourceTable.rows
    .filter(({ name }) => name.toLowerCase().includes(query))
    .sort((first, second) => compareValues(first[sortKey], second[sortKey]) * (isDescending ? -1 : 1));
  $("sources").replaceChildren(
    ...rows
      .slice(0, limit)
      .map(({ name, size, kept, affected }) =>
        createTableRow(name, formatInteger(size), formatPercent(kept), formatInteger(affected)),
      ),
  );
  for (const button of $("source-columns").querySelectorAll("button")) {
    button.parentNode.ariaSort = button.name !== sortKey ? null : isDescending ? "descending" : "ascending";
  }
  $("no-sources").hidden = rows.length > 0;
  $("more-sources").hidden = rows.length <= limit;
  $("more-sources").textContent =
    rows.length - limit > SOURCE_PAGE_SIZE
      ? `Show ${formatInteger(SOURCE_PAGE_SIZE)} more of ${formatInteger(rows.length)}`
      : `Show all ${formatInteger(rows.length)}`;
}

for (const button of $("source-columns").querySelectorAll("button")) {
  button.onclick = () => {
    const isCount = ["size", "affected"].includes(button.name);
    sourceTable.isDescending = button.name === sourceTable.sortKey ? !sourceTable.isDescending : isCount;
    sourceTable.sortKey = button.name;
    renderSources();
  };
}
$("source-search").oninput = renderSources;
$("more-sources").onclick = () => {
  sourceTable.limit += SOURCE_PAGE_SIZE;
  renderSources();
};
