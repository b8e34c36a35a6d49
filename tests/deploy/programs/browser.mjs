// Drives a built page in Chromium, and prints JSON of what it saw.
//
//     node browser.mjs FOLDER_OF_NODE_MODULES CHROMIUM ADDRESS SOUND.wav SCREENSHOT.png FIXED_AS_JSON

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const [packages, executablePath, address, sound, screenshot, fixed] = process.argv.slice(2);
const { chromium } = createRequire(`${packages}/`)("playwright-core");

const browser = await chromium.launch({
  executablePath,
  args: [
    ...["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"],
    ...["--disable-component-update", "--disable-sync", "--no-proxy-server"],
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ...["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"],
  ],
});
const seen = { errors: [] };
try {
  const page = await browser.newPage({ viewport: { width: 960, height: 720 } });
  page.setDefaultTimeout(120_000);
  page.on("pageerror", (error) => seen.errors.push(error.message));
  await page.goto(address);

  seen.offline = await page.evaluate(async ([file, fixed]) => {
    const { createNode, description } = await import("./model.mjs");
    const sampleRate = Number(document.querySelector("#rate").value);
    const buffer = await new OfflineAudioContext(1, 1, sampleRate).decodeAudioData(Uint8Array.from(file).buffer);
    const context = new OfflineAudioContext(description.audio.channels, buffer.length, sampleRate);
    const refusal = await createNode(context, { fixed: { absent: 1 } }).catch((error) => error.message);
    const node = await createNode(context, { fixed });
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(node).connect(context.destination);
    source.start();
    const result = await context.startRendering();
    const channels = Array.from({ length: result.numberOfChannels }, (_, at) => [...result.getChannelData(at)]);
    return { latency: node.latency, channels, refusal };
  }, [[...readFileSync(sound)], JSON.parse(fixed)]);

  /** Whether both spectrograms have colour at this share of their width from the right. */
  const drawn = (share) => page.waitForFunction((share) => [...document.querySelectorAll("canvas")].every((canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width * (1 - share), canvas.height);
    return data.some((part, at) => at % 4 === 0 && part > 100);
  }), share, { polling: 200 });
  const status = (text) => page.locator("#status", { hasText: text }).textContent();

  await page.setInputFiles("#file", sound);
  seen.playing = await status("Playing");
  await drawn(Number(process.env.SHARE_DRAWN ?? 0.2));
  await page.screenshot({ path: screenshot });
  seen.heard = [await page.locator(".heard").getAttribute("id")];
  await page.click("label:has([value=before])");
  seen.heard.push(await page.locator(".heard").getAttribute("id"));

  await page.click("#microphone");
  await status("Listening");
  await drawn(0.02);
  await page.setInputFiles("#file", { name: "<b>broken.wav", mimeType: "audio/wav", buffer: Buffer.from("no sound") });
  seen.broken = await page.locator("#status.failed").textContent();
} finally {
  await browser.close();
}
console.log(JSON.stringify(seen));
