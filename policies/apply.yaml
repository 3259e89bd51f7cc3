# The second run: it records a person's decision on what measure.yaml found, and applies it.
#
#   stream-gate flow policies/apply.yaml --plan
#   stream-gate flow policies/apply.yaml
corpus:
  input: data/*.jsonl
  language: en
  text_field: text
  id_field: doc_id
  source_field: source

output_root: output

steps:
  ingest: {enabled: true}      # The first run's output is reused while the input is unchanged.
  profile: {enabled: false}    # Profiling again would replace what the approver read.
  filter: {enabled: true}
  audit: {enabled: true}
  decontamination:
    enabled: true
    holdout: holdout/*.jsonl   # Evaluation documents, which must stay out of the result.
  subset:
    enabled: true
    token_budgets: [5_000, 20_000]

# An example. Put your own name, evidence and thresholds here.
approve:
  from: output/profile/candidate_policies.yaml
  approver: data-team@example.com
  method: manual
  evidence: >-
    Example approval. Say here which documents you read on either side of each threshold,
    and why you chose these values.
  verify_corpus: true
  thresholds:
    - {signal: numbers_ratio, max: 0.15}
    - {signal: stopword_ratio, min: 0.2, action: quarantine}
