# A fleet of three on your PostgreSQL. It needs your image, and two secrets:
#   kubectl create secret generic dye4ai-home --from-file=node.zip    # dye4ai backup --no-ledger
#   kubectl create secret generic dye4ai-keys --from-env-file=keys.env    # each variable named below

apiVersion: v1
kind: ConfigMap
metadata:
  name: dye4ai
data:
  config.toml: |
    [proxy]
    listen = "0.0.0.0:8787"
    base_url_listen = "0.0.0.0:8788"
    admin_listen = "0.0.0.0:8789"
    allow = ["10.0.0.0/8"]
    admin_login_env = "DYE4AI_ADMIN_LOGIN"
    admin_hosts = ["dye4ai"]

    [ledger]
    url_env = "DYE4AI_LEDGER_URL"

    [vendors.openai]
    url = "https://api.openai.com"
    dialect = "openai-chat"
    api_key_env = "OPENAI_API_KEY"
    probe_key_env = "OPENAI_PROBE_KEY"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dye4ai
spec:
  replicas: 3
  selector:
    matchLabels: {app: dye4ai}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: dye4ai}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 140
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: restore
          image: dye4ai:0.1.0
          # A node that restarts keeps its volume, and so its home.
          command: [sh, -c, 'test -e "$DYE4AI_HOME/dye.key" || dye4ai restore /run/home/node.zip']
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - &home {name: home, mountPath: /var/lib/dye4ai}
            - &config {name: config, mountPath: /var/lib/dye4ai/config.toml, subPath: config.toml}
            - {name: backup, mountPath: /run/home, readOnly: true}
      containers:
        - name: gateway
          image: dye4ai:0.1.0
          env:
            - {name: CREDENTIALS_DIRECTORY, value: /run/keys}
          ports:
            - {name: proxy, containerPort: 8787}
            - {name: base-url, containerPort: 8788}
            - {name: admin, containerPort: 8789}
          readinessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          lifecycle:
            # New connections still arrive until the Service has dropped this pod.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext: *confined
          volumeMounts:
            - *home
            - *config
            - {name: keys, mountPath: /run/keys, readOnly: true}
      volumes:
        - {name: home, emptyDir: {medium: Memory}}
        - {name: config, configMap: {name: dye4ai}}
        - {name: backup, secret: {secretName: dye4ai-home, defaultMode: 288}}
        - {name: keys, secret: {secretName: dye4ai-keys, defaultMode: 288}}
---
apiVersion: v1
kind: Service
metadata:
  name: dye4ai
spec:
  selector: {app: dye4ai}
  ports:
    - {name: proxy, port: 8787}
    - {name: base-url, port: 8788}
    - {name: admin, port: 8789}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dye4ai
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: dye4ai}
