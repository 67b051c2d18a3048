# @package _group_

# An ordinary set-up for fairseq-hydra-train. Only the two marked lines are the plugin's.
common:
  user_dir: fairseq_s2sdm  # new
  log_format: json
criterion:
  _name: distribution_matching  # was label_smoothed_cross_entropy
  label_smoothing: 0.1
task:
  _name: translation
  data: ???
dataset:
  max_tokens: 1500
  num_workers: 0
model:
  _name: transformer
  share_all_embeddings: true
  dropout: 0.3
  base_layers: 0  # without it, fairseq 0.12.2 fails when it saves
  encoder: &stack
    layers: 2
    embed_dim: 128
    ffn_embed_dim: 512
    attention_heads: 4
    normalize_before: true
  decoder: *stack
optimizer:
  _name: adam
  adam_betas: (0.9, 0.98)
lr_scheduler:
  _name: inverse_sqrt
  warmup_updates: 300
optimization:
  lr: [0.005]
  clip_norm: 1.0
  max_update: 3000
checkpoint:
  no_epoch_checkpoints: true
distributed_training:
  distributed_world_size: 1
