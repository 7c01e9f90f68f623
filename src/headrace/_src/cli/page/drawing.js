// The picture, and moving about in it.

const KINDS = [
  ["port", /^(Placeholder|argument$|result$)/],
  ["weight", /^(Const|Variable|VariableV2|VarHandleOp)$/],
  ["layer", /Conv\d|Conv2d|MatMul|Einsum|LSTM|GRU|RNN/],
  ["activation", /Relu|^(Elu|Selu|Sigmoid|Tanh|Softplus|Softsign|Erf)$|Softmax/],
  ["pool", /Pool|^(Mean|Sum|Max|Min|Prod)$|Resize/],
  ["norm", /Norm|^LRN/],
  ["shape", /Reshape|Transpose|Concat|Slice|Split|Squeeze|ExpandDims|^Pad|^(Un)?[pP]ack|Shape|Gather|Tile/],
  ["flow", /While|If$|Case$|Call$|Switch|^Merge$|Enter$|Exit$|NextIteration|LoopCond/],
];
const canvas = document.getElementById("canvas"), scene = document.getElementById("scene");
const view = { x: 0, y: 0, scale: 1 };
const itemOf = new WeakMap();

function shape(parent, tag, attributes, text) {
  const made = document.createElementNS(canvas.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  if (text !== undefined) made.textContent = text;
  return parent.appendChild(made);
}

function pathOf({ from, to, route }) {
  const middle = item => item.place.x + item.size.width / 2;
  const points = route?.points ?? [
    { x: middle(from), y: from.place.y + from.size.height },
    { x: Math.max(middle(from), middle(to)) + 160, y: (from.place.y + to.place.y) / 2 },
    { x: middle(to), y: to.place.y },
  ];
  const bends = points.slice(1, -1).map((point, place) => {
    const next = points[place + 2], share = place === points.length - 3 ? 1 : 0.5;
    return `Q${point.x} ${point.y} ${point.x + (next.x - point.x) * share} ${point.y + (next.y - point.y) * share}`;
  });
  return `M${points[0].x} ${points[0].y}${bends.join("") || `L${points[1].x} ${points[1].y}`}`;
}

function drawMembers(parent, group, ports) {
  const layer = shape(parent, "g", { transform: `translate(${group.origin.x} ${group.origin.y})` });
  for (const edge of group.drawnEdges) {
    edge.element = shape(layer, "path", { class: edge.tensors.size ? "edge" : "edge control", d: pathOf(edge) });
    const { route, label } = edge;
    if (route && label) shape(layer, "text", { class: "size", x: route.x - textWidth(label, "10px") / 2, y: route.y + 3 }, label);
  }
  for (const member of group.members) drawItem(layer, member, ports);
}

function drawItem(parent, item, ports) {
  const { node, size, place, lines } = item;
  const box = shape(parent, "g", { class: `box ${node ? "node" : "group"}`, transform: `translate(${place.x} ${place.y})` });
  box.classList.toggle("unused", item.unused);
  box.classList.toggle("troubled", item.troubled);
  if (node) {
    const kind = node.problem ? "bad" : ports.has(node) ? "port" : KINDS.find(([, ops]) => ops.test(node.op))?.[0];
    box.style.setProperty("--kind", `var(--${kind ?? "plain"})`);
  } else if (item.isOpen) shape(box, "rect", { class: "frame", ...size, rx: 8 });
  else shape(box, "rect", { class: "behind", ...size, x: 3, y: 3, rx: 8 });
  const rx = ports.has(node) ? 16 : node ? 5 : 8;
  const face = shape(box, "rect", { class: "face", width: size.width, height: item.isOpen ? HEADING : size.height, rx });
  shape(face, "title", {}, node ? node.name : item.label);
  itemOf.set(face, item);
  item.element = box;
  (item.isOpen ? [`− ${lines[0]}`] : lines).forEach((line, row) => {
    shape(box, "text", { class: row ? "later" : "first", x: size.width / 2, y: 17.5 + LINE * row }, line);
  });
  if (item.isOpen) drawMembers(box, item, ports);
}

function draw(root, ports) {
  measure(root);
  scene.replaceChildren();
  drawMembers(scene, root, ports);
}

function highlight(leaf) {
  for (const each of scene.querySelectorAll(".chosen, .near")) each.classList.remove("chosen", "near");
  let shown = leaf;
  for (let item = leaf; item; item = item.parent) if (item.members && !item.isOpen) shown = item;
  shown?.element.classList.add("chosen");
  for (const edge of shown?.parent.drawnEdges ?? []) {
    if (edge.from === shown || edge.to === shown) edge.element.classList.add("near");
  }
}

function moveTo(x, y, scale = view.scale) {
  Object.assign(view, { x, y, scale });
  scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
}

function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const scale = Math.min(4, Math.max(Math.min(0.02, view.scale), view.scale * factor)), change = scale / view.scale;
  moveTo(x - (x - view.x) * change, y - (y - view.y) * change, scale);
}

// Shows all of it if it stays as large as `smallest`, and else the top, around `first`.
function fit(root, smallest = 0) {
  const { width, height } = root.size, top = 40, room = canvas.clientHeight - top - 24;
  const scale = Math.max(smallest, Math.min(1.15, canvas.clientWidth / width, room / height));
  const first = root.members.length && width * scale > canvas.clientWidth ? frameOf(root.members[0]) : { x: 0, width };
  const x = canvas.clientWidth / 2 - (first.x + first.width / 2) * scale, spare = canvas.clientWidth - width * scale;
  moveTo(spare < 0 ? Math.max(spare, Math.min(0, x)) : x, top + Math.max(0, room - height * scale) / 2, scale);
}

function centre(item) {
  const { x, y, width, height } = frameOf(item), scale = Math.max(view.scale, 0.9);
  moveTo(canvas.clientWidth / 2 - (x + width / 2) * scale, canvas.clientHeight / 2 - (y + height / 2) * scale, scale);
}

// Calls `clicked` with the item under the pointer, if any, unless the press was a drag.
function listen(clicked) {
  let last = null, travelled = 0;
  canvas.addEventListener("pointerdown", event => ([last, travelled] = [event, 0]));
  window.addEventListener("pointermove", event => {
    if (event.pointerId !== last?.pointerId) return;
    const [right, down] = [event.clientX - last.clientX, event.clientY - last.clientY];
    travelled += Math.abs(right) + Math.abs(down);
    moveTo(view.x + right, view.y + down);
    last = event;
  });
  for (const end of ["pointerup", "pointercancel", "contextmenu"]) window.addEventListener(end, () => (last = null));
  canvas.addEventListener("click", event => {
    if (travelled < 5) clicked(itemOf.get(event.target));
    travelled = 0;
  });
  canvas.addEventListener("wheel", event => {
    event.preventDefault();
    const { left, top } = canvas.getBoundingClientRect();
    const speed = event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.0015; // A pinch comes with ctrlKey.
    zoom(Math.exp(-event.deltaY * speed), event.clientX - left, event.clientY - top);
  }, { passive: false });
}
