//! The methods that both layers offer, so that they and their documentation are written once.

/// The setters of a builder with a field `settings: Settings<$input>`.
#[doc(hidden)]
#[macro_export]
macro_rules! shared_setters {
    ($input:ty) => {
        /// The most inputs in one batch. The default is 1024, past which few backends get cheaper.
        pub fn max_batch_size(mut self, inputs: usize) -> Self {
            self.settings.max_batch_size = inputs;
            self
        }

        /// The most weight in one batch, and how to weigh an input: in bytes, tokens or any other
        /// unit. An input heavier than the limit travels alone. By default nothing is weighed.
        ///
        /// `weigh` runs once for each input, in its caller's thread.
        pub fn max_batch_weight(
            mut self,
            limit: usize,
            weigh: impl Fn(&$input) -> usize + Send + Sync + 'static,
        ) -> Self {
            self.settings.max_batch_weight = Some(limit);
            self.settings.weigh = Some(::std::sync::Arc::new(weigh));
            self
        }

        /// How long a batch that is not full waits for more inputs, counted from its oldest one.
        ///
        /// The default is zero, which uses no timer: a batch leaves as soon as a slot is free, so
        /// batches grow only under load. With `Duration::MAX`, a batch leaves only when it is full
        /// or flushed, or the waiting room is full.
        pub fn max_delay(mut self, delay: ::std::time::Duration) -> Self {
            self.settings.max_delay = delay;
            self
        }

        /// The most inputs in the waiting room. Inputs in flight do not count. The default is
        /// 65,536, so that a burst is not refused; room costs no memory until it is used.
        pub fn max_queued(mut self, inputs: usize) -> Self {
            self.settings.max_queued = inputs;
            self
        }

        /// The most weight in the waiting room, as weighed by the closure given to
        /// [`max_batch_weight`](Self::max_batch_weight). An empty room admits any one input. By
        /// default there is no limit.
        pub fn max_queued_weight(mut self, limit: usize) -> Self {
            self.settings.max_queued_weight = Some(limit);
            self
        }

        /// Chooses backpressure over refusal. By default a call that finds the waiting room full
        /// fails at once with [`Error::Full`]($crate::Error::Full).
        ///
        /// In the waiting mode no call is refused for want of room. Instead `poll_ready` is pending
        /// while the room is full, and calls made anyway queue in call order. So memory is bounded
        /// only if callers await readiness, or each awaits its answer before calling again.
        pub fn wait_when_full(mut self, wait: bool) -> Self {
            self.settings.wait_when_full = wait;
            self
        }

        /// Tells this layer from others in spans and metrics. The default is `"ferry"`.
        pub fn name(mut self, name: impl Into<::std::sync::Arc<str>>) -> Self {
            self.settings.name = name.into();
            self
        }
    };
}

/// The methods of a service with a field `handle: Handle<$input, $output, $error>`.
#[doc(hidden)]
#[macro_export]
macro_rules! shared_methods {
    ($input:ty, $output:ty, $error:ty) => {
        /// Admits `input` now, which fixes its place in the order, and returns its answer as a
        /// future. The input is sent whether or not that future is polled.
        ///
        /// # Errors
        ///
        /// The [`Error`]($crate::Error) says whether the input was never sent or may have run.
        ///
        /// # Cancel safety
        ///
        /// Dropping the future withdraws an input that still waits: it is dropped at once, and never
        /// sent. Once the input is in a batch, the inner call runs to its end regardless.
        #[inline]
        pub fn submit(&self, input: $input) -> $crate::Reply<$output, $error> {
            self.handle.submit(input)
        }

        /// Lets every input admitted so far leave without waiting out its delay.
        pub fn flush(&self) {
            self.handle.flush();
        }

        /// Admits nothing more, from this moment and through any clone, and sends what waits. The
        /// future finishes once every admitted call has its answer.
        ///
        /// Dropping the future does not stop the draining. To bound the wait, put a timeout on it
        /// and then [`close`](Self::close).
        pub fn drain(&self) -> ::std::pin::Pin<Box<dyn Future<Output = ()> + Send>> {
            self.handle.drain()
        }

        /// Admits and sends nothing more, and answers everyone now: `Closed` for inputs that were
        /// waiting, `Interrupted` for those in flight. The inner calls' futures are dropped when
        /// their tasks next run.
        pub fn close(&self) {
            self.handle.close();
        }

        /// What the layer is doing and has done.
        pub fn stats(&self) -> $crate::Stats {
            self.handle.stats()
        }
    };
}
