//! Both layers through their public API. They share one engine, so most stories run on both.

mod first_use;
