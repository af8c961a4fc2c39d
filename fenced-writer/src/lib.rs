//! Durable, ordered, exactly-once writes to hot keys.
