# The first of two runs: it measures, and applies no threshold.
#
#   stream-gate flow policies/measure.yaml
#
# Copy this file and apply.yaml beside your data. Paths start from the file's own directory.
corpus:
  input: data/*.jsonl
  language: en
  text_field: text
  id_field: doc_id
  source_field: source

output_root: output

steps:
  ingest: {enabled: true}
  profile:
    enabled: true
    band_search: {min_keep_rate: 0.80, max_keep_rate: 0.995}
  filter:
    # With no policy yet, this shows in output/preview what the gates alone would do.
    enabled: true
    # Gates written by hand. The candidate carries them into the approved policy.
    gates:
      too_short: {min_word_count: 40}
  audit: {enabled: true}

# Next: open output/profile/profile_report.html, choose thresholds, and put them in apply.yaml.
