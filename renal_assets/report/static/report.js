// What every page needs: the server that takes edits, if there is one, and downloads from disk.
(() => {
  const renal = (window.renal ??= {}), { root, shared } = document.body.dataset;
  renal.address = (path) => `${root}api/${path}`;

  renal.ask = async (path, body) => {
    const sending = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(renal.address(path), sending).catch(() => {
      throw new Error("renal ui does not answer, so this was not saved. Start it, and try again.");
    });
    const answer = await response.json().catch(() => ({ error: `The server refused this (${response.status}).` }));
    if (!response.ok) throw new Error(answer.error);
    return answer;
  };

  const mayBeServed = location.protocol !== "file:" && !shared;
  renal.editable = mayBeServed ? renal.ask("ready").then(() => true, () => false) : Promise.resolve(false);
  renal.editable.then((editable) => document.body.classList.toggle("editable", editable));
  document.body.classList.toggle("framed", window !== window.top);

  const name = document.querySelector("[name=who]");
  name.value = mayBeServed ? (localStorage.getItem("renal-who") ?? "") : "";
  name.oninput = () => localStorage.setItem("renal-who", name.value);
  renal.who = () => {
    if (name.value.trim()) return name.value.trim();
    name.focus();
    throw new Error("Give your name first, at the top of the page. It is kept with each edit.");
  };

  renal.element = (tag, properties = {}, ...children) => {
    const node = Object.assign(document.createElement(tag), properties);
    node.append(...children);
    return node;
  };
  renal.number = (value) => String(Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3)));

  // Sends edits in turn, each on the version that the last one left. After a refusal, those that wait are dropped.
  renal.editor = (path, message, show) => {
    let state, queue = Promise.resolve(), refusals = 0;
    const take = (answer) => show((state = answer));
    const load = () => renal.ask(typeof path === "function" ? path() : path).then(take);
    const fail = (error) => {
      refusals += 1;
      message.textContent = error.message;
      message.className = "note problem";
    };
    queue = Promise.resolve().then(load).catch(fail);
    const send = (edit, refusalsThen) => async () => {
      if (refusalsThen !== refusals) return;
      try {
        const version = state?.version ?? "";
        take(await renal.ask(typeof path === "function" ? path() : path, { ...edit, who: renal.who(), version }));
        message.textContent = state.last ? `Saved. Last edit: ${state.last.action} (${state.last.who}, ${state.last.when} UTC).` : "Saved.";
        message.className = "small";
      } catch (error) {
        fail(error);
        await Promise.resolve().then(load).catch(() => {});
      }
    };
    return { send: (edit) => (queue = queue.then(send(edit, refusals))), reload: () => (queue = queue.then(load).catch(fail)) };
  };

  // A page on disk would open the file in the tab.
  for (const link of location.protocol === "file:" ? document.querySelectorAll("a[download]:not([href$='.csv'])") : []) {
    link.onclick = (event) => {
      event.preventDefault();
      const onload = async () => {
        const packed = Uint8Array.from(atob(renal.download), (letter) => letter.charCodeAt(0));
        const file = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).blob();
        const download = link.download || link.href.split("/").pop();
        renal.element("a", { href: URL.createObjectURL(file), download }).click();
      };
      document.body.append(renal.element("script", { src: `${link.href}.download.js`, onload }));
    };
  }

  // A gallery is one stop for the Tab key. The arrow keys move within it.
  for (const gallery of document.querySelectorAll("[data-gallery]")) {
    const links = [...gallery.querySelectorAll("a[href]")];
    links.slice(1).forEach((link) => (link.tabIndex = -1));
    gallery.onkeydown = ({ key }) => links[links.indexOf(document.activeElement) + ({ ArrowRight: 1, ArrowLeft: -1 }[key] ?? NaN)]?.focus();
  }
})();
