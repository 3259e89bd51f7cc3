// Repeats the lookup of dedup/index_kernels.py on the sketches that page/duplicates.py describes.
// Its buckets have no hash collisions, so it can differ on a near duplicate that shares few bands.

const SIGNATURE_BYTES = 80;
const BAND_BYTES = 3;
const BUCKET_SLOTS = 8;
const ENTRY_KINDS = { deleted: 0, original: 1, marked: 2, stopped: 3 };

// Returns the bucket number of each band of each sketch.
function assignBuckets({ signatures, digests, band_count: bandCount }) {
  const numbersByBand = Array.from({ length: bandCount }, () => new Map());
  let bucketCount = 0;
  const buckets = new Uint32Array(digests.length * bandCount).map((_, index) => {
    const band = index % bandCount;
    const offset = Math.floor(index / bandCount) * SIGNATURE_BYTES + band * BAND_BYTES;
    const bits = signatures[offset] | (signatures[offset + 1] << 8) | (signatures[offset + 2] << 16);
    if (!numbersByBand[band].has(bits)) numbersByBand[band].set(bits, bucketCount++);
    return numbersByBand[band].get(bits);
  });
  return { buckets, bucketCount };
}

function estimateSimilarity(signatures, firstSketch, secondSketch) {
  let mismatchCount = 0;
  for (let index = 0; index < SIGNATURE_BYTES; index++) {
    const bits = signatures[firstSketch * SIGNATURE_BYTES + index] ^ signatures[secondSketch * SIGNATURE_BYTES + index];
    mismatchCount += ((bits & 15) > 0) + (bits > 15);
  }
  return 1 - ((mismatchCount / (2 * SIGNATURE_BYTES)) * 16) / 15;
}

// Returns a map from each duplicate row to its action. `actions` are those before the lookup.
function findDuplicates({ duplicates, ownRows }, actions) {
  const { rows, keys, digests, signatures, band_count: bandCount } = duplicates;
  const { buckets, bucketCount } = (duplicates.bucketTable ??= assignBuckets(duplicates));
  const [exactAction, nearAction] = ["exact", "near"].map((kind) => ACTIONS.indexOf(duplicates.actions[kind]));
  const [entryByKey, entriesByDigest, entriesByBucket] = [[], [], new Array(bucketCount)];
  const [actionByRow, stoppedEntries] = [new Map(), []];
  const findByDigest = (digest) => entriesByDigest[digest]?.find((entry) => entry.kind);

  function findNearest(sketch, wasOriginal) {
    let [bestEntry, bestRank] = [null, 0];
    for (let band = 0; band < bandCount; band++) {
      for (const entry of entriesByBucket[buckets[sketch * bandCount + band]] ?? []) {
        if (!entry.kind || (wasOriginal && entry.kind === ENTRY_KINDS.marked)) continue;
        const similarity = estimateSimilarity(signatures, sketch, entry.sketch);
        const rank = similarity + (entry.kind === ENTRY_KINDS.original);
        if (similarity >= duplicates.min_similarity && rank > bestRank) [bestEntry, bestRank] = [entry, rank];
      }
    }
    return bestEntry;
  }

  function indexEntry(entry) {
    (entriesByDigest[entry.digest] ??= []).push(entry);
    for (let band = 0; band < bandCount; band++) {
      const slots = (entriesByBucket[buckets[entry.sketch * bandCount + band]] ??= []);
      const slot = slots.length < BUCKET_SLOTS ? slots.length : slots.findIndex((other) => !other.kind);
      if (slot >= 0) slots[slot] = entry;
    }
  }

  function lookUpRow(row) {
    const sketch = isKept(actions[row]) ? duplicates.sketch_of[ownRows[row]] - 1 : -1;
    const previous = entryByKey[keys[row]] ?? {};
    const wasOriginal = previous.kind === ENTRY_KINDS.original;
    const isUnchanged = (wasOriginal || previous.kind === ENTRY_KINDS.marked) && previous.digest === digests[sketch];
    previous.kind = ENTRY_KINDS.deleted;
    actionByRow.delete(row);
    if (sketch < 0) return;
    const entry = (entryByKey[keys[row]] = { row, sketch, digest: digests[sketch], kind: ENTRY_KINDS.original });
    const exactMatch = !isUnchanged && findByDigest(entry.digest);
    const match = exactMatch || (!(wasOriginal && isUnchanged) && findNearest(sketch, wasOriginal));
    if (match) {
      actionByRow.set(row, exactMatch ? exactAction : nearAction);
      if (!isKept(actionByRow.get(row))) {
        stoppedEntries.push(Object.assign(entry, { kind: ENTRY_KINDS.stopped, digest: match.digest }));
        return;
      }
      entry.kind = exactMatch ? ENTRY_KINDS.deleted : ENTRY_KINDS.marked;
    }
    if (entry.kind) indexEntry(entry);
  }

  for (const row of rows) if (isKept(actions[row]) || !duplicates.keeps_previous[ownRows[row]]) lookUpRow(row);
  // A stopped duplicate is looked up again if a later version replaced its original.
  for (const { row } of stoppedEntries.filter(({ kind, digest }) => kind && !findByDigest(digest))) lookUpRow(row);
  return actionByRow;
}
