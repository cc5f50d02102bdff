//! Records for the tests and fuzz targets of any crate.

use super::{RawSample, ThreadName, UserStack};

impl RawSample {
    pub fn example() -> Self {
        Self {
            event: 0,
            pid: 1,
            tid: 1,
            thread_name: ThreadName::default(),
            period: 1,
            kernel_stack: Vec::new(),
            user_stack: UserStack::None,
            link_register: None,
            interpreted: None,
            compiled: Vec::new(),
            weight: None,
            data_source: None,
            occurrences: 1,
            branches: Vec::new(),
        }
    }
}

/// One of perf's records.
pub fn perf_record(kind: u32, misc: u16, numbers: &[u64], text: &str, trailer: &[u64]) -> Vec<u8> {
    let mut body = [bytemuck::cast_slice(numbers), text.as_bytes()].concat();
    body.resize((body.len() + usize::from(!text.is_empty())).next_multiple_of(8), 0);
    body.extend(bytemuck::cast_slice::<_, u8>(trailer));
    [&kind.to_ne_bytes()[..], &misc.to_ne_bytes(), &(8 + body.len() as u16).to_ne_bytes(), &body].concat()
}
