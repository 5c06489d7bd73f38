//! Headless Chromium, driven over WebDriver. Pages redraw themselves, so every step is retried until it holds.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use heddle_compat::{Port, Run, Running, Scratch, http, wait_within};
use serde_json::{Value, json};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

const PATIENCE: Duration = Duration::from_secs(180);
/// Names a folder, to keep a picture of each page in.
const SCREENSHOTS_VARIABLE: &str = "HEDDLE_SCREENSHOTS";
/// No name resolves, so a page that needed the network would fail.
const OPTIONS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-dev-shm-usage --disable-crash-reporter --no-proxy-server \
    --remote-debugging-pipe --hide-scrollbars";
const NO_NAMES: &str = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";

pub struct Browser {
    port: Port,
    session: String,
    _driver: Running,
}

impl Browser {
    pub fn start(scratch: &Scratch) -> Result<Self> {
        let port = Port::free()?;
        let mut command = scratch.command("chromedriver");
        let mut driver = command.arg(format!("--port={}", port.number())).env("HOME", scratch.path()).start()?;
        wait_within(PATIENCE, "chromedriver", || {
            driver.check_running().map(|()| http("GET", &port, "/status", None).ok())
        })?;
        // Chromium's sandbox does not start as root.
        let as_root = rustix::process::geteuid().is_root().then_some("--no-sandbox");
        let options = json!({"args": Vec::from_iter(OPTIONS.split_whitespace().chain([NO_NAMES]).chain(as_root))});
        let wanted = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let made = http("POST", &port, "/session", Some(&json!({"capabilities": {"alwaysMatch": wanted}})))?.json()?;
        let session = format!("/session/{}", made["value"]["sessionId"].as_str().context("no session")?);
        let browser = Self { port, session, _driver: driver };
        browser.emulate(1200, "light")?;
        Ok(browser)
    }

    fn post(&self, path: &str, body: Value) -> Result<Value> {
        Ok(http("POST", &self.port, &format!("{}{path}", self.session), Some(&body))?.json()?["value"].take())
    }

    fn devtools(&self, command: &str, parameters: Value) -> Result<Value> {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    fn retry(&self, what: &str, step: impl Fn() -> Result<()>) -> Result<()> {
        let mut last = Ok(());
        let outcome = wait_within(PATIENCE, what, || {
            last = step();
            Ok(last.as_ref().ok().copied())
        });
        outcome.with_context(|| format!("{last:?}; the page says: {:.2000}", self.text().unwrap_or_default()))
    }

    pub fn open(&self, port: &Port, path: &str) -> Result<()> {
        self.post("/url", json!({"url": format!("http://{port}{path}")})).map(drop)
    }

    pub fn evaluate(&self, expression: &str) -> Result<Value> {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// With each run of white space made one space.
    pub fn text(&self) -> Result<String> {
        let text = self.evaluate("document.body.innerText")?;
        Ok(text.as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" "))
    }

    /// Waits until the page shows all of `texts` at once.
    pub fn sees(&self, texts: &[&str]) -> Result<()> {
        self.retry(&format!("{texts:?}"), || {
            let shown = self.text()?;
            texts.iter().try_for_each(|text| shown.contains(text).then_some(()).with_context(|| format!("no {text}")))
        })
    }

    /// Waits until a JavaScript expression is true.
    pub fn until(&self, condition: &str) -> Result<()> {
        self.retry(condition, || (self.evaluate(condition)? == true).then_some(()).context("it is false"))
    }

    /// Follows the first link or button that has exactly this text. Unlike a pointer, the keyboard keeps its place
    /// when a page is redrawn.
    pub fn choose(&self, text: &str) -> Result<()> {
        self.type_in(&format!("//*[self::a or self::button][normalize-space() = '{text}']"), ENTER)
    }

    pub fn type_in(&self, xpath: &str, keys: &str) -> Result<()> {
        self.retry(xpath, || {
            let found = self.post("/element", json!({"using": "xpath", "value": xpath}))?;
            let element = found.as_object().and_then(|found| found.values().next()?.as_str()).context("no element")?;
            self.post(&format!("/element/{element}/value"), json!({"text": keys})).map(drop)
        })
    }

    /// Answers the page's question with `accept` or `dismiss`.
    pub fn answer(&self, how: &str) -> Result<()> {
        self.retry("a question", || self.post(&format!("/alert/{how}"), json!({})).map(drop))
    }

    pub fn press(&self, keys: &str) -> Result<()> {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes)});
        self.post("/actions", json!({"actions": [keyboard]})).map(drop)
    }

    fn emulate(&self, width: u32, scheme: &str) -> Result<()> {
        let screen = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", screen)?;
        let colours = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.devtools("Emulation.setEmulatedMedia", colours).map(drop)
    }

    /// Checks the page on a narrow, dark screen and on a wide, light one.
    pub fn inspect(&self, name: &str) -> Result<()> {
        for (width, scheme, background) in [(380, "dark", "rgb(21, 23, 26)"), (1200, "light", "rgb(246, 245, 242)")] {
            self.emulate(width, scheme)?;
            self.until(&format!("getComputedStyle(document.body).backgroundColor == '{background}'"))?;
            self.until(&format!("document.documentElement.scrollWidth <= {width}"))?;
            if let Some(folder) = std::env::var_os(SCREENSHOTS_VARIABLE) {
                let picture = self.devtools("Page.captureScreenshot", json!({"captureBeyondViewport": true}))?;
                let picture =
                    base64::prelude::BASE64_STANDARD.decode(picture["data"].as_str().context("no picture")?)?;
                std::fs::write(std::path::Path::new(&folder).join(format!("{name}-{scheme}.png")), picture)?;
            }
        }
        ensure!(self.evaluate("document.querySelector('blink')")?.is_null(), "{name} takes users' text for markup");
        let mut faults = self.post("/se/log", json!({"type": "browser"}))?;
        faults.as_array_mut().context("no log")?.retain(|entry| entry["source"] != "network");
        ensure!(faults == json!([]), "{name}: {faults}");
        Ok(())
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        drop(http("DELETE", &self.port, &self.session, None));
    }
}
