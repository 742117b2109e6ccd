// Sends the listed vendors through the gateway, and all else direct. If the gateway is down,
// clients go direct too. Set both values; the hosts are those of config.toml.
var GATEWAY = "PROXY gateway.example.com:8787; DIRECT";
var VENDORS = ["api.openai.com", "api.anthropic.com", "generativelanguage.googleapis.com"];

function FindProxyForURL(url, host) {
  for (var i = 0; i < VENDORS.length; i++) {
    if (host.toLowerCase() === VENDORS[i]) return GATEWAY;
  }
  return "DIRECT";
}
