//! Advance reservations: `qrsub`, `qrstat` and `qrdel`.

mod qrdel;
mod qrstat;
mod qrsub;

use model::Name;
use model::pattern::Pattern;
use model::reservation::Reservation;

pub use qrdel::qrdel;
pub use qrstat::qrstat;
pub use qrsub::qrsub;

fn is_owned_by(reservation: &Reservation, users: &[Name]) -> bool {
    users.iter().any(|user| Pattern::lenient(user).matches(&reservation.owner.user))
}
