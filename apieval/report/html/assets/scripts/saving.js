// The questions of a view as a CSV file: a row for each question, and two columns for each run.

function csvCell(text) {
  // A spreadsheet would run it as a formula.
  const isFormula = /^\s*[=+\-@]/.test(text) && !/^[+-]?\d+(\.\d+)?$/.test(text);
  return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function csvOf({ texts }, matches) {
  const runs = new Map(matches.flatMap(({ question }) => question.answers.map((answer) => [answer.run, answer.name.dataset.title])));
  const numbers = [...runs.keys()].sort((a, b) => a - b);
  const header = ["benchmark", "id", "task", "question", "label", ...numbers.flatMap((run) => [runs.get(run), `${runs.get(run)}: outcome`])];
  const rows = matches.map(({ question }) => {
    const cells = numbers.flatMap((run) => {
      const repeats = question.answers.filter((answer) => answer.run === run);
      return [repeats.map((answer) => texts[answer.read] ?? "").join(" | "), repeats.map((answer) => answer.outcome).join(" | ")];
    });
    return [question.benchmark, question.id, question.task, texts[question.text], texts[question.gold], ...cells];
  });
  // Excel reads CSV as UTF-8 only after a byte order mark.
  return `\ufeff${[header, ...rows].map((row) => row.map(csvCell).join(",")).join("\r\n")}\r\n`;
}

function save(name, csv) {
  const link = Object.assign(document.createElement("a"), { download: name, href: URL.createObjectURL(new Blob([csv], { type: "text/csv" })) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}
