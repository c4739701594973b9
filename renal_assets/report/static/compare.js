// Two slides side by side. The address names them, so that a pair can be linked to.
(() => {
  const sides = [...document.querySelectorAll(".side")].map((side) => [side.querySelector("select"), side.querySelector("iframe")]);
  const asked = location.hash.slice(1).split(",");
  sides.forEach(([choice], index) => {
    choice.value = asked[index];
    if (choice.selectedIndex < 0) choice.selectedIndex = Math.min(index, choice.length - 1);
    choice.onchange = () => {
      history.replaceState(null, "", `#${sides.map(([own]) => own.value)}`);
      // A new frame, since another slide of the same biopsy is the same page.
      const frame = Object.assign(sides[index][1].cloneNode(), { src: `${choice.selectedOptions[0].dataset.page}#slide=${choice.value}` });
      sides[index][1].replaceWith(frame);
      sides[index][1] = frame;
    };
  });
  sides.forEach(([choice]) => choice.length && choice.onchange());
})();
