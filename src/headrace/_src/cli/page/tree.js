// From a graph's flat list of nodes to a tree of groups, none too large to lay out.

const MOST_MEMBERS = 120;
const CROWDED = 24; // With more members than this, neighbours whose names start alike are grouped.
const RUN = 40;
const STORES = new Set(["Const", "Variable", "VariableV2", "VarHandleOp"]);
const READS = new Set(["Identity", "ReadVariableOp"]);

const isControl = ([, text]) => text.startsWith("^");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function link(graph) {
  for (const node of graph.nodes) Object.assign(node, { graph, users: [], inputs: node.inputs ?? [] });
  for (const node of graph.nodes) {
    node.sources = node.inputs.filter(([place]) => place >= 0).map(([place]) => graph.nodes[place]);
    for (const source of new Set(node.sources)) source.users.push(node);
  }
}

// Each node after its sources, and each branch in one piece. No recursion: chains are long.
function ordered(nodes) {
  const waiting = new Set(nodes), found = [];
  const ends = nodes.filter(node => !node.users.some(user => waiting.has(user)));
  for (const start of [...ends, ...nodes]) {
    const path = waiting.delete(start) ? [[start, 0]] : [];
    while (path.length) {
      const step = path.at(-1), source = step[0].sources[step[1]++];
      if (!source) found.push(path.pop()[0]);
      else if (waiting.delete(source)) path.push([source, 0]);
    }
  }
  return found;
}

// Constants, variables and their reads get no box: each lives in the first node that uses it.
function findHosts(nodes, ports) {
  const rank = new Map(nodes.map((node, place) => [node, place])), hosts = new Map();
  const isStored = new Set();
  for (const node of nodes) {
    const data = node.inputs.filter(input => !isControl(input));
    const isVariable = node.op === "argument" && /^(variable|resource)/.test(node.outputs[0]);
    const isRead = READS.has(node.op) && isStored.has(node.graph.nodes[data[0]?.[0]]);
    if ((STORES.has(node.op) || isVariable || isRead) && !ports.has(node)) isStored.add(node);
  }
  for (const node of [...nodes].reverse()) {
    const users = isStored.has(node) && !node.problem ? node.users.filter(user => hosts.has(user)) : [];
    const earliness = user => rank.get(user) + (user.unused ? nodes.length : 0);
    const first = users.reduce((a, b) => (earliness(b) < earliness(a) ? b : a), users[0]);
    hosts.set(node, first ? hosts.get(first) : node);
  }
  return hosts;
}

function byScope(leaves, depth) {
  const scopes = new Map();
  for (const leaf of leaves) {
    const key = depth < 40 && depth < leaf.parts.length ? leaf.parts[depth] : leaf;
    scopes.has(key) ? scopes.get(key).push(leaf) : scopes.set(key, [leaf]);
  }
  const members = [...scopes].map(([key, inside]) => {
    if (inside.length === 1) {
      const { parts } = inside[0];
      return Object.assign(inside[0], { label: parts.slice(Math.min(depth, parts.length - 1)).join("/") });
    }
    const members = byScope(inside, depth + 1), [only] = members;
    if (members.length > 1) return { label: key, members };
    return Object.assign(only, { label: `${key}/${only.label}` });
  });
  return inRuns(byPrefix(members, 1));
}

// Layers are often named like conv2_block1_out, with no scope around a block.
function byPrefix(members, words) {
  if (members.length <= CROWDED || words > 6) return members;
  const runs = [], times = new Map();
  for (const member of members) {
    const parts = member.label.split("_");
    const key = parts.length > words && /\D/.test(parts[words]) ? parts.slice(0, words).join("_") : member;
    if (runs.at(-1)?.key === key) runs.at(-1).inside.push(member);
    else runs.push({ key, inside: [member] }), times.set(key, (times.get(key) ?? 0) + 1);
  }
  if (runs.length === 1) return byPrefix(members, words + 1);
  return runs.flatMap(({ key, inside }) =>
    inside.length < 3 || times.get(key) > 1
      ? inside
      : [{ label: `${key}_*`, members: inRuns(byPrefix(inside, words + 1)) }]);
}

// What is still too many is cut into runs, in the order of computing.
function inRuns(members) {
  if (members.length <= MOST_MEMBERS) return members;
  while (members.length > RUN) {
    const count = Math.ceil(members.length / RUN), all = members;
    members = Array.from({ length: count }, (_, place) => {
      const inside = all.slice(...[place, place + 1].map(end => Math.round((end * all.length) / count)));
      const [from, to] = [inside[0].from ?? inside[0].label, inside.at(-1).to ?? inside.at(-1).label];
      return { label: `${from} … ${to}`, from, to, members: inside };
    });
  }
  return members;
}

function settle(item, parent) {
  Object.assign(item, { parent, depth: parent ? parent.depth + 1 : 0, edges: new Map() });
  const parts = item.members?.map(member => settle(member, item)) ?? item.held.map(node => (
    { count: 1, bytes: node.bytes ?? 0, troubled: !!node.problem, unused: !!node.unused }));
  item.count = parts.reduce((sum, part) => sum + part.count, 0);
  item.bytes = parts.reduce((sum, part) => sum + part.bytes, 0);
  item.troubled = parts.some(part => part.troubled);
  item.unused = parts.every(part => part.unused);
  return item;
}

// An edge belongs to the smallest group around both its ends, and joins two of its members.
function addEdge(from, to, input) {
  while (from.parent !== to.parent) {
    if (from.depth >= to.depth) from = from.parent;
    else to = to.parent;
  }
  if (from === to) return;
  const edges = from.edges;
  if (!edges.has(to)) edges.set(to, { from, to, tensors: new Map() });
  if (!isControl(input)) edges.get(to).tensors.set(input[1].replace(/:0$/, ""), input[2]);
}

// `leafOf` gives the box in which each node that is shown lives.
function treeOf(graph, showsUnused, ports) {
  const nodes = ordered(graph.nodes.filter(node => showsUnused || !node.unused));
  const hosts = findHosts(nodes, ports), leafOf = new Map();
  for (const node of nodes) {
    if (hosts.get(node) === node) leafOf.set(node, { node, parts: node.name.split("/"), held: [] });
  }
  const leaves = [...leafOf.values()];
  for (const node of nodes) leafOf.set(node, leafOf.get(hosts.get(node))).get(node).held.push(node);
  const root = settle({ members: byScope(leaves, 0), isOpen: true }, null);
  for (const leaf of leaves) {
    for (const input of leaf.node.inputs) {
      const source = graph.nodes[input[0]];
      if (source && hosts.get(source) === source) addEdge(leafOf.get(source), leaf, input);
    }
  }
  return { root, leafOf };
}
