//! The agent's memory, read at each scrape.

use hotspur_memory::{Detail, MemoryBudget};
use prometheus::core::{Collector, Desc};
use prometheus::proto::{Gauge, MetricFamily, MetricType};

use super::collector::{counter, describe, family, labelled};

#[derive(Clone)]
pub struct MemoryCollector([Desc; 4], MemoryBudget);

impl MemoryCollector {
    pub fn new(memory: &MemoryBudget) -> prometheus::Result<Self> {
        Ok(Self(
            [
                describe("hotspur_memory_limit_bytes", "The agent's memory limit.", &[])?,
                describe("hotspur_memory_heap_limit_bytes", "What the limit leaves for the heap.", &[])?,
                describe("hotspur_memory_bytes", "The agent's memory.", &["part"])?,
                describe(
                    "hotspur_memory_shed_total",
                    "Times that detail was given up for lack of memory.",
                    &["detail"],
                )?,
            ],
            memory.clone(),
        ))
    }
}

impl Collector for MemoryCollector {
    fn desc(&self) -> Vec<&Desc> {
        self.0.iter().collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let bytes = |labels: &[_], bytes: usize| {
            let (mut gauge, mut metric) = (Gauge::default(), labelled(labels));
            gauge.set_value(bytes as f64);
            metric.set_gauge(gauge);
            metric
        };
        let usage = self.1.usage();
        let gauges = [
            vec![bytes(&[], usage.limit)],
            vec![bytes(&[], usage.heap_limit)],
            vec![bytes(&[("part", "heap")], usage.heap), bytes(&[("part", "kernel")], usage.kernel)],
        ];
        let mut families: Vec<_> = self.0.iter().zip(gauges).map(family).collect();
        families.iter_mut().for_each(|family| family.set_field_type(MetricType::GAUGE));
        let shed = Detail::ALL.map(|detail| counter(&[("detail", detail.label())], self.1.times_shed(detail) as f64));
        families.push(family((&self.0[3], shed.into())));
        families
    }
}
