"""Views: typed columns turned into the matrices that learners want."""
