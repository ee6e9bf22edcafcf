"""gLite's Job Description Language."""
