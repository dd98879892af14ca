// Lets a test date blobs in the past. While the file in CLOCK_FILE holds a time, that is Azurite's time.
const fs = require("fs");

function now(RealDate) {
  const text = fs.readFileSync(process.env.CLOCK_FILE, "utf8");
  return text ? Number(text) : RealDate.now();
}

globalThis.Date = new Proxy(Date, {
  construct: (RealDate, values) => new RealDate(...(values.length ? values : [now(RealDate)])),
});
