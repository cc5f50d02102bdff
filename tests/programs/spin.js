// Burns two seconds in a function that passes through all of V8's tiers.
function spinInJavaScript(turn) {
  let sum = 0;
  for (let step = 0; step < 1e6; step++) sum = (sum * 31 + step + turn) | 0;
  return sum;
}

function work() {
  let sum = 0;
  for (let turn = 0; process.cpuUsage().user < 2e6; turn++) sum ^= spinInJavaScript(turn);
  return sum;
}

console.log(work());
