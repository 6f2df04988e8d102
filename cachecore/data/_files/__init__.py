"""Files and records: paths, compression, the formats, and the stages that read them."""
