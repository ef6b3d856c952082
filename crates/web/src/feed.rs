//! What has just become durable, for those who follow the event stream. With no follower it costs one load.

use std::sync::Arc;

use model::change::Change;
use tokio::sync::broadcast;

/// A follower that falls further behind, or would have to be told more at once, is told to look for itself.
const COMMITS_KEPT: usize = 128;
const CHANGES_PER_COMMIT: usize = 4096;

/// What one commit changed.
#[derive(Clone)]
pub(crate) enum Commit {
    Changes(Arc<[Change]>),
    /// More than can be told.
    TooMuch,
}

/// Passes each commit on to all who follow.
pub struct Feed(broadcast::Sender<Commit>);

impl Default for Feed {
    fn default() -> Self {
        Self(broadcast::Sender::new(COMMITS_KEPT))
    }
}

impl Feed {
    pub fn publish<'a>(&self, changes: impl IntoIterator<Item = &'a Change>) {
        if self.0.receiver_count() == 0 {
            return;
        }
        let is_news = |change: &&Change| {
            use Change::*;
            matches!(
                change,
                Job(_) | Run(_) | Account(_) | Event(_) | Config(_) | Host(..) | Reservation(..) | Token(_, None)
            )
        };
        let news: Arc<[Change]> = changes.into_iter().filter(is_news).take(CHANGES_PER_COMMIT + 1).cloned().collect();
        if !news.is_empty() {
            let _ = self.0.send(if news.len() > CHANGES_PER_COMMIT { Commit::TooMuch } else { Commit::Changes(news) });
        }
    }

    pub(crate) fn follow(&self) -> broadcast::Receiver<Commit> {
        self.0.subscribe()
    }
}
