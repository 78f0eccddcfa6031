//! From starting a process to its first answer, with and without TLS.

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};
use xgsi_tests::{
    runtime_api::Function,
    sandbox::{Ran, Sandbox},
};

use crate::{
    report::{Chart, header, median, row},
    rig::{CONTENDERS, Rig, peer},
    stream::invoke,
    workload::{INDEX, ITEM_BYTES, insert},
};

const ROUNDS: usize = 15;
const SYSTEM_ROOTS: &str = "/etc/ssl/certs/ca-certificates.crt";
const CERTIFICATE: &str = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=sink \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";

pub async fn run(chart: &mut Chart) {
    let rig = Rig::new(INDEX).await;
    let sandbox = Sandbox::on(&rig.url, "App");
    let [key, certificate, roots] = ["key.pem", "cert.pem", "roots.pem"].map(|name| sandbox.folder.path().join(name));
    Ran::of(Command::new("openssl").args(CERTIFICATE.split_whitespace()).current_dir(&sandbox.folder)).await.exits(0);
    // Each contender reads as many roots as it would on Lambda.
    let pem =
        [SYSTEM_ROOTS.as_ref(), certificate.as_path()].map(|path| std::fs::read_to_string(path).expect("certificates"));
    std::fs::write(&roots, pem.concat()).expect("it is written");
    let mut front = peer("node", "tls.js", &rig.url);
    let mut front = front
        .args([&key, &certificate])
        .args(rig.url.rsplit(':').next())
        .stdout(Stdio::piped())
        .spawn()
        .expect("Node starts");
    let port = BufReader::new(front.stdout.take().expect("it is piped"))
        .lines()
        .next_line()
        .await
        .expect("a line")
        .expect("a port");

    let mut times = Vec::new();
    for contender in CONTENDERS[..4].iter() {
        let mut medians = Vec::new();
        for url in [rig.url.clone(), format!("https://127.0.0.1:{port}")] {
            let (mut samples, mut handler) = (Vec::new(), contender.handler(&url));
            handler.envs([("SSL_CERT_FILE", &roots), ("AWS_CA_BUNDLE", &roots), ("NODE_EXTRA_CA_CERTS", &certificate)]);
            for number in 0..ROUNDS {
                let (event, began) = (rig.stage(&[insert(number, ITEM_BYTES)], Duration::ZERO), Instant::now());
                let mut function = Function::start(&mut handler).await;
                rig.holding_writes(invoke(&mut function, event)).await;
                samples.push(began.elapsed().as_secs_f64() * 1e3);
                rig.assert_right(contender.name());
            }
            medians.push(median(samples));
        }
        times.push(medians);
    }
    header("Start to first answer", &["", "Plain (ms)", "With TLS (ms)"]);
    CONTENDERS.iter().zip(&times).for_each(|(contender, times)| row(contender.name(), times));
    let ratios = [(0, "Start to first answer"), (1, "The same with TLS")]
        .map(|(at, name)| chart.compare(name, times.iter().map(|it| it[at])));
    row("*Times better than the best peer*", &ratios);
}
