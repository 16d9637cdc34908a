"""The sample project of `uss demo`: a bicycle shop that sells and repairs."""
