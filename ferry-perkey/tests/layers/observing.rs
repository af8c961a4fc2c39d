//! Spans and metrics.

use std::sync::{Arc, Mutex};

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use tracing::span::{Attributes, Id};
use tracing::{Event, Subscriber, info_span};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::rig::*;

/// Writes down what happens to spans.
#[derive(Clone, Default)]
struct Notes(Arc<Mutex<Vec<String>>>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> tracing_subscriber::Layer<S> for Notes {
    fn on_new_span(&self, span: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        if span.metadata().target() == "ferry" {
            self.0.lock().unwrap().push(span.values().to_string());
        }
    }

    fn on_follows_from(&self, span: &Id, cause: &Id, cx: Context<'_, S>) {
        let [span, cause] = [span, cause].map(|id| cx.span(id).unwrap().name());
        self.0.lock().unwrap().push(format!("{span} follows {cause}"));
    }

    fn on_event(&self, event: &Event<'_>, cx: Context<'_, S>) {
        let scope: Vec<_> = cx.event_scope(event).unwrap().map(|span| span.name()).collect();
        self.0.lock().unwrap().push(format!("event in {scope:?}"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_runs_in_one_span_that_follows_from_its_callers() {
    let notes = Notes::default();
    // With one subscriber, tracing asks whichever thread reaches a span first whether it is wanted,
    // and that may be another test's. With two, it asks them both.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _default =
        tracing::subscriber::set_default(tracing_subscriber::registry().with(notes.clone()));
    for setup in ALIKE {
        let inner = tower::service_fn(|inputs: Vec<Input>| async move {
            tokio::task::yield_now().await;
            tracing::info!("working");
            Ok(ids(&inputs))
        });
        let layer = setup.try_wrap(inner).unwrap();
        let first = info_span!("first").in_scope(|| layer.send([1]));
        let second = info_span!("second").in_scope(|| layer.send([2]));
        let without_a_span = layer.send([3]);
        layer.drain().await;
        assert_eq!([first, second, without_a_span].map(all_heard), [["1"], ["2"], ["3"]]);
        let expected = ["batch follows first", "batch follows second", "event in [\"batch\"]"];
        let notes = std::mem::take(&mut *notes.0.lock().unwrap());
        assert!(notes[0].contains("ferry") && notes[0].contains("size: 3"), "{notes:?}");
        assert_eq!(notes[1..], expected);
    }
}

#[tokio::test(start_paused = true)]
async fn metrics_tell_sizes_waits_calls_in_flight_and_refusals() {
    for setup in ALL {
        let recorder = DebuggingRecorder::new();
        let setup = Setup { delay: millis(250), room: 41, ..setup };
        let (layer, _backend) = metrics::with_local_recorder(&recorder, || setup.start());
        let _sent: Vec<_> = (0..40).map(|id| layer.submit(input(id))).collect();
        tokio::time::sleep(millis(251)).await;
        let _one_too_many: Vec<_> = (0..42).map(|id| layer.submit(input(id))).collect();
        drop(layer.drain());
        let _too_late = layer.send([1, 2]);

        let lines =
            recorder.snapshotter().snapshot().into_vec().into_iter().map(|(key, _, _, value)| {
                let labels: Vec<_> = key.key().labels().map(|label| label.value()).collect();
                let value = match value {
                    DebugValue::Counter(count) => count as f64,
                    DebugValue::Gauge(level) => *level,
                    DebugValue::Histogram(samples) => *samples[0],
                };
                format!("{} {} {value}", key.key().name(), labels.join(" "))
            });
        let mut lines: Vec<_> = lines.collect();
        lines.sort();
        let expected = [
            "ferry_batch_size ferry 40",
            "ferry_in_flight ferry 1",
            "ferry_refused_total ferry closed 2",
            "ferry_refused_total ferry full 1",
            "ferry_wait_seconds ferry 0.25",
        ];
        assert_eq!(lines, expected);
    }
}
