//! A storage folder as a power cut can leave it.

use std::fs;

use super::folder::{Folder, Seed};
use super::server::{OK, Server};
use super::{metric, wait_for_metric};

#[test]
fn files_that_are_empty_zeroed_or_cut_cost_only_themselves() {
    let harms: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes.clear(),
        |bytes| bytes.fill(0),
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| {
            let half = bytes.len() / 2;
            bytes[half..].fill(0);
        },
    ];
    for (number, harm) in harms.into_iter().enumerate() {
        let (server, folder, seed) = (Server::start(|_| OK), Folder::new(), Seed::new("f", 20));
        folder.add(&seed);
        folder.agent(&server.sinks("")).stop();
        folder.add(&seed);
        let ours = ["hotspur.version", "http-http.acks"].map(|name| folder.directory.path().join(name));
        for file in ours.iter().chain(folder.files().last()) {
            let mut bytes = fs::read(file).unwrap();
            harm(&mut bytes);
            fs::write(file, bytes).unwrap();
        }

        let mut agent = folder.agent(&server.sinks(""));
        wait_for_metric(&agent, "profiles_sent_total", &[], 1);
        wait_for_metric(&agent, "profiles_dropped_total", &[("reason", "unreadable")], 1);
        assert_eq!(metric(&agent, "profiles_dropped_total", &[]), 1.0, "harm {number}");
        assert_eq!(agent.get(&format!("/page/api/flame?event=cpu&range=0-{}", u64::MAX)).0, 200, "harm {number}");
        agent.stop();
        folder.agent(&server.sinks("")).stop();
        assert_eq!(server.kept().len(), 2, "harm {number} repeats the profile whose note was lost, and only once");
    }
}
