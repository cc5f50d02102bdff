// An HTTP server under load from a process of its own. It ends once that has had so many answers.
const http = require("node:http");

function render(query) {
  const items = Array.from({ length: 4000 }, (_, id) => ({ id, name: `${query.get("name")} ${(id * 7919) % 4000}` }));
  items.sort((a, b) => (a.name < b.name ? -1 : 1));
  return JSON.stringify(items);
}

function handle(request, response) {
  response.setHeader("content-type", "application/json");
  response.end(render(new URL(request.url, "http://localhost").searchParams));
}

async function load(port) {
  const agent = new http.Agent({ keepAlive: true });
  const fetch = () =>
    new Promise((done) => {
      http.get({ host: "127.0.0.1", port, path: "/?name=item", agent }, (answer) => answer.resume().on("end", done));
    });
  await Promise.all(Array.from({ length: 8 }, async () => {
    // So many that the start is a small part. A function that V8 moves then, before it was first read, has no name.
    for (let i = 0; i < 800; i++) await fetch();
  }));
  agent.destroy();
}

if (process.argv[2]) {
  process.title = "client";
  load(process.argv[2]);
} else {
  const server = http.createServer(handle).listen(0, "127.0.0.1", () => {
    // V8's profiler samples by the wall clock, from a thread of its own. The client must give way to the server, or its
    // time counts as the server's write, and to that thread, or what follows each answer gets too few samples.
    const command = ["--idle", 0, process.execPath, __filename, server.address().port];
    const client = require("node:child_process").spawn("chrt", command);
    client.on("exit", () => server.close());
  });
}
