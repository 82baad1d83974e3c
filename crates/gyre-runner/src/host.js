// Runs a gyre-runner suite, in Node or in a page. The first argument that ends in .wasm names the module.
(async () => {
  const inPage = typeof document !== "undefined";
  const words = inPage ? new URLSearchParams(location.search).getAll("arg") : process.argv.slice(2);
  let code = 1;
  try {
    const file = words.find((word) => word.endsWith(".wasm")) ?? "tests.wasm";
    const module = await (inPage
      ? WebAssembly.compileStreaming(fetch(file))
      : WebAssembly.compile((await import("node:fs")).readFileSync(file)));
    const encode = (text) => new TextEncoder().encode(text);
    let held = encode(words.join("\0"));
    let results, worker;

    const start = () => {
      const bytes = (at, length) => new Uint8Array(exports.memory.buffer, at >>> 0, length);
      const gyre = {
        print: (at, length) => console.log(new TextDecoder().decode(bytes(at, length))),
        report: (at, length) => void (results = bytes(at, length).slice()),
        put: (at, length) => void (held = bytes(at, length).slice()),
        held_length: () => held.length,
        take: (at) => bytes(at, held.length).set(held),
        seconds: () => performance.now() / 1000,
        run_apart(index) {
          held = encode("");
          try {
            return (worker ??= start()).gyre_run_one(index);
          } catch (trap) {
            worker = undefined;
            if (held.length === 0) held = encode(String(trap.stack ?? trap));
            return 1;
          }
        },
      };
      const { exports } = new WebAssembly.Instance(module, { gyre });
      exports.gyre_prepare();
      return exports;
    };
    const verdict = start().gyre_run_all();

    if (!inPage) {
      console.log(`STARTRESULTXML ${results.length} ${Buffer.from(results).toString("base64")} ENDRESULTXML`);
    } else if (!(await fetch("/test-results", { method: "POST", body: results })).ok) {
      throw new Error("The server refused the results");
    }
    code = verdict;
  } catch (error) {
    console.error(error);
  }
  if (inPage) {
    document.documentElement.append(Object.assign(document.createElement("label"), { id: "tests_done", textContent: code }));
  } else {
    process.exitCode = code;
  }
  console.log(`WASM EXIT ${code}`);
})();
