"""HTTP and pages for a `review.desk.Desk`. No rule of the loop is written here."""
