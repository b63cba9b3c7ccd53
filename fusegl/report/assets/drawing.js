const HEIGHT = 34, ROW = 52, GAP = 14, MARGIN = 14, LETTER = 6.7;
const READABLE = 0.72, LARGEST = 2.5;

// A graph that pans by scrolling, so that the wheel, touch and the arrow keys work as they do elsewhere.
class Drawing {
  constructor(card, title, { nodes, edges, note }, letters, onPick) {
    Object.assign(this, { nodes, edges, onPick, scale: 1, shown: [] });
    const longest = Math.max(8, ...nodes.map((node) => Math.max(node.title.length, node.detail.length * 0.9)));
    this.letters = Math.min(letters, Math.ceil(longest));
    this.box = this.letters * LETTER + 14;
    this.column = this.box + GAP;
    const reach = Math.max(0, ...nodes.map((node) => Math.max(Math.abs(node.x) + 0.5, Math.abs(node.lane))));
    this.width = 2 * (reach * this.column + MARGIN);
    this.height = Math.max(0, ...nodes.map((node) => node.row)) * ROW + HEIGHT + 2 * MARGIN;

    this.paths = edges.map(([from, to]) => svg("path", { d: this.route(nodes[from], nodes[to]) }));
    this.boxes = nodes.map((node, index) => this.drawn(node, index));
    this.picture = svg("svg", { viewBox: `0 0 ${this.width} ${this.height}` }, this.paths, this.boxes);
    this.pane = html("div", { class: "pane", tabindex: 0, role: "group", "aria-label": title }, this.picture);
    const button = (text, label, onclick) => html("button", { "aria-label": label, title: label, onclick }, text);
    const expand = ({ target }) => {
      target.setAttribute("aria-pressed", card.classList.toggle("expanded"));
      this.open();
    };
    const bar = html(
      "div", { class: "bar" }, html("h2", {}, title),
      button("\u2212", "Zoom out", () => this.zoom(this.scale / 1.4)),
      button("+", "Zoom in", () => this.zoom(this.scale * 1.4)),
      button("Fit", "Fit", () => this.zoom(this.fitting)),
      button("\u2922", "Expand", expand),
    );
    filled(card, {}, [bar, note && html("p", { class: "note" }, note), this.pane]);
    this.listen();
  }

  x = (columns) => this.width / 2 + columns * this.column;
  y = (row) => MARGIN + row * ROW;

  route(from, to) {
    const bend = (x0, x1, row) => {
      const top = this.y(row) + HEIGHT, bottom = this.y(row + 1), middle = (top + bottom) / 2;
      return `${this.x(x0)},${top}C${this.x(x0)},${middle} ${this.x(x1)},${middle} ${this.x(x1)},${bottom}`;
    };
    const path = to.row === from.row + 1
      ? bend(from.x, to.x, from.row)
      : `${bend(from.x, from.lane, from.row)}L${bend(from.lane, to.x, to.row - 1)}`;
    return `M${path}m-2.5,-3.5l2.5,3.5l2.5,-3.5`;
  }

  drawn(node, index) {
    const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}\u2026` : text);
    return svg(
      "g",
      {
        class: `node ${node.kernels.length ? "" : node.given ? "given" : "idle"}`,
        style: hue(node.kernels[0] ?? 0),
        transform: `translate(${this.x(node.x)},${this.y(node.row)})`,
        onclick: () => this.onPick(index),
      },
      svg("title", {}, `${node.title}\n${node.detail}`),
      svg("rect", { x: -this.box / 2, width: this.box, height: HEIGHT, rx: node.given ? HEIGHT / 2 : 6 }),
      svg("text", { y: 14 }, clipped(node.title, this.letters)),
      svg("text", { y: 27, class: "detail" }, clipped(node.detail, Math.ceil(this.letters / 0.9))),
    );
  }

  listen() {
    const { pane } = this;
    const pointer = ({ clientX, clientY }) => {
      const { left, top } = pane.getBoundingClientRect();
      return [clientX - left, clientY - top];
    };
    pane.ondblclick = (event) => this.zoom(Math.max(1, this.scale), ...pointer(event));
    let grip;
    pane.onpointerdown = (event) => {
      const [x, y] = pointer(event), onScrollbar = x >= pane.clientWidth || y >= pane.clientHeight;
      grip = event.pointerType === "mouse" && !onScrollbar && { x, y, left: pane.scrollLeft, top: pane.scrollTop };
    };
    pane.onpointermove = (event) => {
      if (event.buttons !== 1) grip = false;
      const [x, y] = pointer(event);
      // A hand shakes a little during a click.
      if (!grip || (!pane.hasPointerCapture(event.pointerId) && Math.hypot(x - grip.x, y - grip.y) < 4)) return;
      pane.setPointerCapture(event.pointerId); // which also keeps the click from the node under it
      pane.scrollTo(grip.left + grip.x - x, grip.top + grip.y - y);
    };
    pane.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const steps = Math.max(-30, Math.min(30, event.deltaY));
      this.zoom(this.scale * Math.exp(-steps / 120), ...pointer(event));
    }, { passive: false });
    pane.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const factor = { "+": 1.4, "=": 1.4, "-": 1 / 1.4, 0: this.fitting / this.scale }[event.key];
      const step = { n: 1, p: -1 }[event.key];
      if (factor) this.zoom(this.scale * factor);
      const next = (this.shown[0] ?? -1) + step;
      if (this.nodes[next]) this.onPick(next);
    };
  }

  get fitting() {
    return Math.min(1, (this.pane.offsetWidth - 2) / this.width, (this.pane.offsetHeight - 2) / this.height);
  }

  // Whole if that can be read, and otherwise as wide as the pane.
  open() {
    const wide = Math.min(1, (this.pane.offsetWidth - 18) / this.width);
    this.zoom(this.fitting >= READABLE ? this.fitting : Math.max(READABLE, wide));
    this.pane.scrollTo((this.pane.scrollWidth - this.pane.clientWidth) / 2, 0);
    this.reveal();
  }

  // The point (x, y) of the pane stays where it is.
  zoom(scale, x = this.pane.clientWidth / 2, y = this.pane.clientHeight / 2) {
    const pane = this.pane.getBoundingClientRect(), old = this.picture.getBoundingClientRect();
    const across = (pane.left + x - old.left) / old.width, down = (pane.top + y - old.top) / old.height;
    this.scale = Math.min(LARGEST, Math.max(this.fitting, scale));
    const width = this.width * this.scale, height = this.height * this.scale;
    Object.assign(this.picture.style, { width: `${width}px`, height: `${height}px` });
    this.pane.scrollTo(across * width - x, down * height - y);
  }

  // Marks the nodes of a kernel, and above all the current one.
  select(kernel, current) {
    const own = this.nodes.flatMap((node, index) => (node.kernels.includes(kernel) ? [index] : []));
    this.shown = current === undefined ? own : [current];
    const marked = new Set(own), ends = new Set(this.shown);
    this.boxes.forEach((box, index) => {
      // An op that several kernels compute takes the colour of the selected one.
      const { kernels } = this.nodes[index];
      if (kernels.length > 1) box.style.cssText = hue(marked.has(index) ? kernel : kernels[0]);
      box.classList.toggle("selected", marked.has(index));
      box.classList.toggle("current", index === current);
    });
    this.edges.forEach((edge, i) => this.paths[i].classList.toggle("selected", edge.some((n) => ends.has(n))));
    this.reveal();
  }

  // Centres the middle one of the shown nodes and those near it, unless they are in sight.
  reveal() {
    if (!this.shown.length) return;
    const { pane } = this, frame = pane.getBoundingClientRect();
    const boxes = this.shown.map((index) => this.boxes[index].getBoundingClientRect());
    const middle = boxes[boxes.length >> 1];
    const near = boxes.filter((box) => Math.abs(middle.top - box.top) <= pane.clientHeight / 2);
    const top = Math.min(...near.map((box) => box.top)), bottom = Math.max(...near.map((box) => box.bottom));
    if (top < frame.top || bottom > frame.top + pane.clientHeight)
      pane.scrollTop += (top + bottom - pane.clientHeight) / 2 - frame.top;
    if (middle.left < frame.left || middle.right > frame.left + pane.clientWidth)
      pane.scrollLeft += (middle.left + middle.right - pane.clientWidth) / 2 - frame.left;
  }

  // Fades the nodes that don't match, and gives the indices of the others.
  filter(matches) {
    return this.nodes.flatMap((node, i) => (this.boxes[i].classList.toggle("faded", !matches(node)) ? [] : [i]));
  }
}
