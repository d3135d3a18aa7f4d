"""HTTP and pages for a `review.desk.Desk`. No rule of the queue is written here."""
