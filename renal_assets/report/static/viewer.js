// Pan and zoom on each slide, with words, compartments and glomeruli drawn over it. Places are level-0 pixels.
(() => {
  function open(section) {
    const slide = window.renal[section.dataset.slide], present = new Set(slide.present);
    const overlay = section.querySelector(".overlay");
    const viewer = OpenSeadragon({
      element: section.querySelector(".tissue"),
      drawer: "canvas", // WebGL may not read pictures that were opened from disk
      showNavigationControl: false,
      maxZoomPixelRatio: 4,
      animationTime: 0.3,
      tileSources: {
        width: slide.size[0],
        height: slide.size[1],
        tileSize: slide.tile,
        minLevel: 0,
        maxLevel: slide.finest,
        tileExists: (level, column, row) => present.has(`${level}_${column}_${row}`),
        getTileUrl: (level, column, row) => `${section.dataset.view}/${level}_${column}_${row}.jpg`,
      },
    });
    const inViewport = (x, y) =>
      viewer.viewport.imageToViewportCoordinates((x - slide.origin[0]) / slide.scale[0], (y - slide.origin[1]) / slide.scale[1]);
    const isOn = (name) => section.querySelector(`[name=${name}]`)?.checked;
    let marked = null;

    function draw() {
      if (!viewer.world.getItemCount()) return;
      const ratio = window.devicePixelRatio, pen = overlay.getContext("2d");
      overlay.width = overlay.clientWidth * ratio;
      overlay.height = overlay.clientHeight * ratio;
      pen.scale(ratio, ratio);
      const [zero, far] = [0, 1000].map((at) => viewer.viewport.pixelFromPoint(inViewport(at, at), true));
      const across = (far.x - zero.x) / 1000, down = (far.y - zero.y) / 1000;
      const onScreen = (x, y) => [zero.x + x * across, zero.y + y * down];
      const colours = (selector, key, value) =>
        new Map([...section.querySelectorAll(selector)].map((node) => [Number(key(node)), node.dataset[value]]));
      const words = colours("[data-word]:checked", (node) => node.dataset.word, "colour");
      pen.globalAlpha = 0.45;
      for (const [x, y, width, height, word] of isOn("words") ? slide.tiles : []) {
        if (!words.has(word)) continue;
        pen.fillStyle = words.get(word);
        pen.fillRect(...onScreen(x, y), width * across, height * down);
      }
      pen.globalAlpha = 0.35;
      for (const { dataset } of isOn("compartments") ? section.querySelectorAll("[data-compartment]") : []) {
        pen.beginPath();
        for (const ring of slide.compartments[dataset.compartment] ?? []) {
          ring.forEach((point, index) => pen[index ? "lineTo" : "moveTo"](...onScreen(...point)));
        }
        pen.fillStyle = dataset.colour;
        pen.fill("evenodd");
      }
      pen.globalAlpha = 1;
      const clusters = colours("[data-cluster]", (node) => node.value, "cluster");
      const stroke = (colour) => {
        for ([pen.strokeStyle, pen.lineWidth] of [["#fff", 4.5], [colour, 2.5]]) pen.stroke();
      };
      for (const [cluster, outline, isSclerosed] of isOn("glomeruli") ? slide.glomeruli : []) {
        pen.setLineDash(isSclerosed ? [5, 5] : []);
        pen.beginPath();
        for (const point of outline) pen.lineTo(...onScreen(...point));
        stroke(clusters.get(cluster) ?? "#009e73");
      }
      pen.setLineDash([]);
      if (marked) {
        pen.beginPath();
        pen.rect(...onScreen(marked.x - marked.size / 2, marked.y - marked.size / 2), marked.size * across, marked.size * down);
        stroke("#000");
      }
      const perMicron = (across * slide.scale[0]) / slide.mpp;
      const microns = 10 ** Math.floor(Math.log10(220 / perMicron)), base = overlay.clientHeight - 12;
      pen.beginPath();
      pen.moveTo(14, base);
      pen.lineTo(14 + microns * perMicron, base);
      stroke("#000");
      pen.fillStyle = "#000";
      pen.font = "13px sans-serif";
      pen.fillText(microns < 1000 ? `${microns} µm` : `${microns / 1000} mm`, 14, base - 7);
    }

    function follow() {
      const asked = new URLSearchParams(location.hash.slice(1));
      if (asked.get("slide") !== section.dataset.slide || !asked.has("x")) return;
      marked = Object.fromEntries(["x", "y", "size"].map((key) => [key, Number(asked.get(key))]));
      const [from, to] = [-1.5, 1.5].map((by) => inViewport(marked.x + by * marked.size, marked.y + by * marked.size));
      viewer.viewport.fitBounds(new OpenSeadragon.Rect(from.x, from.y, to.x - from.x, to.y - from.y), true);
      for (const box of section.querySelectorAll("[name=words]")) box.checked = false;
      section.scrollIntoView();
      draw();
    }

    viewer.addHandler("open", () => (follow(), draw()));
    viewer.addHandler("update-viewport", draw);
    window.addEventListener("hashchange", follow);
    section.addEventListener("change", draw);
    for (const button of section.querySelectorAll("[data-zoom]")) {
      const factor = Number(button.dataset.zoom);
      button.onclick = () => (factor ? viewer.viewport.zoomBy(factor).applyConstraints() : viewer.viewport.goHome());
    }
  }

  document.querySelectorAll("[data-view]").forEach(open);
  const asked = new URLSearchParams(location.hash.slice(1)).get("slide");
  [...document.querySelectorAll("[data-slide]")].slice(1).find((section) => section.dataset.slide === asked)?.scrollIntoView();
})();
