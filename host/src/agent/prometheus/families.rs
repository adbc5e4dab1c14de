//! Groups series by metric name, as the Prometheus encoder needs.

use std::collections::BTreeMap;

use prometheus::TextEncoder;
use prometheus::proto::{Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType};
use weir_core::metrics::Lateness;

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct Families(BTreeMap<&'static str, (MetricFamily, BTreeMap<Labels, Metric>)>);

/// Adds series that share a set of labels. Metric names are given without the prefix `weir_`.
pub struct Series<'a>(&'a mut Families, Labels);

impl Families {
    pub fn of(&mut self, labels: &[(&'static str, &str)]) -> Series<'_> {
        Series(self, labels.iter().map(|&(name, value)| (name, value.to_owned())).collect())
    }

    pub fn into_text(self) -> prometheus::Result<String> {
        let families = self.0.into_values().map(|(mut family, metrics)| {
            family.set_metric(metrics.into_values().collect());
            family
        });
        TextEncoder::new().encode_to_string(&Vec::from_iter(families))
    }
}

impl Series<'_> {
    pub fn with(&mut self, more: &[(&'static str, &str)]) -> Series<'_> {
        let mut series = self.0.of(more);
        series.1.splice(..0, self.1.clone());
        series
    }

    pub fn gauge(&mut self, name: &'static str, help: &str, value: f64) -> &mut Self {
        let mut gauge = Gauge::default();
        gauge.set_value(value);
        self.metric(name, help, MetricType::GAUGE).set_gauge(gauge);
        self
    }

    pub fn count(&mut self, name: &'static str, help: &str, count: u64) -> &mut Self {
        self.counter(name, help, count as f64)
    }

    /// Adds to the series' value, since each end of a durable channel reports its own counts.
    pub fn counter(&mut self, name: &'static str, help: &str, value: f64) -> &mut Self {
        let (metric, mut counter) = (self.metric(name, help, MetricType::COUNTER), Counter::default());
        counter.set_value(metric.get_counter().get_value() + value);
        metric.set_counter(counter);
        self
    }

    pub fn histogram(&mut self, name: &'static str, help: &str, lateness: &Lateness) {
        let (mut histogram, mut buckets, mut events) = (Histogram::default(), Vec::new(), 0);
        for counted in &lateness.buckets {
            events += counted.events;
            // The encoder adds the `+Inf` bucket itself.
            let Some(bound) = counted.up_to_seconds else { continue };
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(bound as f64);
            bucket.set_cumulative_count(events);
            buckets.push(bucket);
        }
        histogram.set_bucket(buckets);
        histogram.set_sample_count(events);
        histogram.set_sample_sum(lateness.sum_seconds);
        self.metric(name, help, MetricType::HISTOGRAM).set_histogram(histogram);
    }

    fn metric(&mut self, name: &'static str, help: &str, kind: MetricType) -> &mut Metric {
        let (_, metrics) = self.0.0.entry(name).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(format!("weir_{name}"));
            family.set_help(help.to_owned());
            family.set_field_type(kind);
            (family, BTreeMap::new())
        });
        metrics.entry(self.1.clone()).or_insert_with_key(|labels| Metric::from_label(labels.iter().map(pair).collect()))
    }
}

fn pair((name, value): &(&str, String)) -> LabelPair {
    let mut pair = LabelPair::default();
    pair.set_name((*name).to_owned());
    pair.set_value(value.clone());
    pair
}
