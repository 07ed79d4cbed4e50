name: shop
version: "1.0.0"
profile: shop
model-paths: ["../../models"]

flags:
  send_anonymous_usage_stats: false
