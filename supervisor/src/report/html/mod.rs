//! `--html`: one page with the verdict, a timeline and the merged logs.

mod chart;
mod log_view;
mod markup;
mod page;
mod selection;
mod test_end;
mod timeline;

pub use page::Page;
