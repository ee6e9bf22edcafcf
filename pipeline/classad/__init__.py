"""The ClassAd language, evaluated over columns of ads."""
