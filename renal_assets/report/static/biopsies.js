// The list of biopsies: add a score or a variable as a column, sort by any, and search.
(() => {
  const { cohort, element, number } = window.renal;
  const table = document.querySelector("#biopsies"), rows = [...table.tBodies[0].rows], choice = document.querySelector("[name=column]");
  const places = new Map(cohort.biopsies.map(([, href], index) => [href, index]));
  const collator = new Intl.Collator(undefined, { numeric: true });
  const columns = [
    ...Object.entries(cohort.variables).map(([key, { title, values }]) => ({ key, title, value: (index) => values[index] })),
    ...Object.entries(cohort.titles).map(([key, title]) => {
      const scores = new Map(cohort.scores[key]);
      return { key, title, value: (index, row) => (key.startsWith(`${row.dataset.stain}-`) ? scores.get(index) : null) };
    }),
  ];

  function sortBy(heading) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1, text = (row) => row.cells[heading.cellIndex].dataset.value ?? row.cells[heading.cellIndex].textContent.trim();
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const order = (a, b) => (!a || !b ? !a - !b : sign * (isNaN(a - b) ? collator.compare(a, b) : a - b)); // blanks go last
    table.tBodies[0].append(...rows.sort((a, b) => order(text(a), text(b))));
  }

  function add({ title, value }) {
    table.tHead.rows[0].append(element("th", {}, element("button", {}, title)));
    for (const row of rows) {
      const found = value(places.get(row.dataset.biopsy), row) ?? "", cell = row.insertCell();
      cell.textContent = typeof found === "number" ? number(found) : found;
      cell.dataset.value = found;
    }
  }

  table.tHead.onclick = ({ target }) => target.matches("button") && sortBy(target.parentElement);
  document.querySelector("[name=search]").oninput = ({ target }) => {
    const words = target.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
  };
  const isUsual = ({ key }) => /^(egfr|age|sex|diagnosis)$|-(sclerosed|scarred)_share$/.test(key);
  columns.filter(isUsual).forEach(add);
  choice.append(...columns.map((column, index) => (isUsual(column) ? "" : new Option(column.title, index))));
  choice.onchange = () => {
    add(columns[choice.value]);
    choice.selectedOptions[0].remove();
  };
})();
