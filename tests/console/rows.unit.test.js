import assert from "node:assert/strict";
import { test } from "node:test";
import { FleetCopy } from "../../console/views/resources/fleet-copy.js";
import { RowOrder } from "../../console/views/resources/row-order.js";
import { compareKeys, sortKeyOf } from "../../console/views/resources/sort-key.js";
import { clusterEvent, podEvent } from "./support/fake-watch.js";

test("cells are ordered by what they mean, and those with no value come last both ways", () => {
  const orders = [
    ["59s", "2m10s", "3h", "2d"],
    ["900", "1k", "1Ki", "512Mi", "2Gi"],
    ["2/2", "10/10"],
    ["db-2", "db-10"],
    [0, "9 (1h ago)", "12 (5s ago)", "alpha", "Beta"],
  ];
  for (const ascending of orders) {
    const sorted = (direction) =>
      ["<none>", ...ascending.toReversed()].sort((a, b) => compareKeys(sortKeyOf(a), sortKeyOf(b), direction));
    assert.deepEqual(sorted(1), [...ascending, "<none>"]);
    assert.deepEqual(sorted(-1), [...ascending.toReversed(), "<none>"]);
  }
});

test("a lost cluster keeps its rows, and one that resyncs or leaves does not", () => {
  const copy = new FleetCopy();
  for (const cluster of ["a", "b", "c"])
    [clusterEvent("synced", cluster), podEvent("added", cluster, "web")].forEach((it) => copy.apply(it));
  [
    clusterEvent("lost", "a"),
    clusterEvent("resync", "b"),
    clusterEvent("left", "c"),
    podEvent("unheard-of", "a", "x"),
  ].forEach((it) => copy.apply(it));
  assert.deepEqual([...copy.rows.keys()], ["a shop web"]);
  assert.deepEqual(
    [...copy.clusters.values()].map((it) => `${it.name} ${it.state}`),
    ["a lost", "b loading"],
  );
});

test("merging changes into the order gives the same as sorting anew", () => {
  let seed = 1;
  const random = (below) => (seed = (seed * 48_271) % 2_147_483_647) % below;
  const keyOf = (row) => sortKeyOf(row.cells[2]);
  const [copy, order] = [new FleetCopy(), new RowOrder(keyOf, -1)];
  for (let round = 0; round < 200; round++) {
    for (let count = random(12); count > 0; count--)
      copy.apply(podEvent(random(4) ? "modified" : "deleted", "a", `pod-${random(60)}`, random(8)));
    const expected = [...copy.rows.values()].sort((a, b) => keyOf(b) - keyOf(a) || (a.key < b.key ? -1 : 1));
    assert.deepEqual(order.sorted(copy.rows), expected);
  }
});
