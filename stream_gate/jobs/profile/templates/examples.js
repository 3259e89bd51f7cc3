// Renders example documents on both sides of a bound, and duplicate pairs.

const DEFAULT_EXAMPLE_COUNT = 3;
const EXPANDED_EXAMPLE_COUNT = 20;
const PREVIEW_LENGTH = 320;

// Returns the embedded text of `row` under the selected cleaning, or undefined if the page lacks it.
const getDocument = (row) =>
  data.valueRows[row] === data.ownRows[row] ? data.documents[data.ownRows[row]] : undefined;

// Returns the `limit` rows with the smallest `getDistance`, nearest first.
function selectNearest(rows, getDistance, limit) {
  const nearest = [];
  for (const row of rows) {
    const distance = getDistance(row);
    if (nearest.length === limit && distance >= nearest.at(-1).distance) continue;
    nearest.splice(nearest.findLastIndex((item) => item.distance <= distance) + 1, 0, { row, distance });
    nearest.length = Math.min(nearest.length, limit);
  }
  return nearest.map(({ row }) => row);
}

// Returns the `limit` rows nearest to `target`. If the page lacks the text of some, the next nearest
// that have a text follow them. Imputed rows are excluded, because their values are not their own.
function selectExamples(rows, column, target, limit) {
  const getDistance = (row) => (column ? Math.abs(getValue(column, row) - target) : 0);
  const rowsWithText = selectNearest(rows.filter(getDocument), getDistance, limit);
  const measuredRows = rows.filter((row) => data.valueRows[row] === data.ownRows[row] && !getDocument(row));
  return [...new Set([...selectNearest([...rowsWithText, ...measuredRows], getDistance, limit), ...rowsWithText])];
}

// Formats the quantized `value`, with a sign if it would otherwise read as equal to `bound`.
function formatComparedValue(value, bound) {
  const roundedValue = Number(value.toFixed(data.decimals));
  const sign = roundedValue !== bound || value === bound ? "" : value > bound ? "just over " : "just under ";
  return sign + roundedValue.toLocaleString("en", { maximumFractionDigits: data.decimals });
}

// Renders the kept and the failing examples for `bound`, which is null for a check without bounds.
// Documents that another gate also stops are excluded.
function renderBoundExamples(bound, { column: name, settings }, { actions }, effect, limit) {
  const column = data.columns[name];
  const failedRows = new Set(effect.failedRows);
  const isBeyondBound = (row) => !bound || isOutside(getValue(column, row), { [bound]: settings[bound] });
  const keptRows = [...actions.keys()].filter(
    (row) => isKept(actions[row]) && !failedRows.has(row) && !(bound && isBeyondBound(row)),
  );
  const hasFlags = effect.flags.length || settings.action === "flag";
  const verb = hasFlags && effect.stops.length ? "Stopped or flagged" : hasFlags ? "Flagged" : "Stopped";
  const target = bound ? settings[bound] : column && getMaxValue(keptRows, column);
  const [withinSuffix, outsideSuffix] = ["within", "outside"].map((side) =>
    bound ? `, ${side} ${bound} ${settings[bound]}` : "",
  );
  const panels = [
    ["kept", `Kept${withinSuffix}`, keptRows],
    ["alone", `${verb} only by this check${outsideSuffix}`, [...effect.stops, ...effect.flags].filter(isBeyondBound)],
  ];
  return createElement(
    "div",
    { className: "sides" },
    ...panels.map(([className, title, rows]) => {
      const examples = selectExamples(rows, column, target, limit).map((row) =>
        renderExample(row, column ? formatComparedValue(getValue(column, row), settings[bound]) : "", actions),
      );
      const emptyNote = createNote(rows.length ? "None of these was measured with this cleaning." : "No documents.");
      return createElement(
        "section",
        { className },
        createElement("h3", {}, title),
        ...(examples.length ? examples : [emptyNote]),
      );
    }),
  );
}

const getMaxValue = (rows, column) => rows.reduce((maxValue, row) => Math.max(maxValue, getValue(column, row)), 0);

function renderDuplicatePairs({ actions }, limit) {
  const titles = { exact: "Exact duplicate", above: "Near duplicate", below: "Not similar enough" };
  return Object.entries(titles).flatMap(([category, title]) =>
    data.pairs[category]
      .slice(0, limit)
      .map(([row, originalRow, similarity]) =>
        createElement(
          "div",
          { className: "sides" },
          createElement(
            "section",
            { className: "kept" },
            createElement("h3", {}, "Compared with"),
            renderExample(originalRow, "", actions),
          ),
          createElement(
            "section",
            { className: "alone" },
            createElement("h3", {}, title),
            renderExample(row, `${formatPercent(similarity)} similar`, actions),
          ),
        ),
      ),
  );
}

function renderExample(row, valueText, actions) {
  const caption = [ACTIONS[actions[row]], data.sources[data.source_of[row]], data.ids[row]].join(" · ");
  const recordLocation = data.documents[row]?.location;
  const article = createElement(
    "article",
    {},
    createElement(
      "p",
      { className: "meta", title: recordLocation ?? "" },
      createStrong(valueText),
      valueText && " · ",
      caption,
    ),
  );
  if (!getDocument(row)) {
    article.append(createNote("The page does not include this document's text."));
    return article;
  }
  const { text, length } = getDocument(row);
  const singleLineText = text.trim().replace(/\s*[\r\n]\s*/g, " ¶ ");
  const isLong = singleLineText.length > PREVIEW_LENGTH;
  const body = createElement(
    "p",
    { className: "text", dir: "auto" },
    isLong ? `${singleLineText.slice(0, PREVIEW_LENGTH)}…` : singleLineText,
  );
  const embeddedLength = [...text].length;
  const truncationNote =
    embeddedLength < length
      ? createNote(
          `Showing the first ${formatInteger(embeddedLength)} of ${formatInteger(length)} characters.${recordLocation ? ` The document is at ${recordLocation}.` : ""}`,
        )
      : "";
  const expandButton = createButton(truncationNote ? "Read more" : "Read it all", () => {
    body.textContent = text;
    body.classList.add("whole");
    expandButton.replaceWith(truncationNote);
  });
  article.append(body, isLong ? expandButton : truncationNote);
  return article;
}
