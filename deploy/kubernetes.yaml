# Three nodes that are each broker and controller, with TLS, logins and ACLs. Needs
# Kubernetes 1.28 or later. Name your image below, and make the Secret "tidemark" from
# the files of `tidemark init`, as docs/install.md shows.
# Clients inside the cluster use tidemark.NAMESPACE.svc:9092.
apiVersion: v1
kind: Service
metadata:
  name: tidemark
spec:
  selector: {app.kubernetes.io/name: tidemark}
  ports:
    - {name: kafka, port: 9092}
    - {name: http, port: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: tidemark-nodes
spec:
  clusterIP: None
  # Nodes must find each other to become ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: tidemark}
  ports:
    - {name: kafka, port: 9092}
    - {name: controller, port: 9093}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tidemark
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tidemark}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tidemark
spec:
  replicas: 3
  # The pods are numbered as the nodes are.
  ordinals: {start: 1}
  serviceName: tidemark-nodes
  # A cluster is founded only once all its voters are up.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: tidemark}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tidemark}
    spec:
      terminationGracePeriodSeconds: 180
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: tidemark}
      containers:
        - name: tidemark
          image: registry.example.com/tidemark:VERSION
          args: [server, /etc/tidemark/server.properties]
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            - name: HOST
              value: tidemark-$(NODE).tidemark-nodes.$(NAMESPACE).svc
            # The file binds to the pod's name, for which DNS may still give its last address.
            - name: KAFKA_LISTENERS
              value: SASL_SSL://:9092,CONTROLLER://:9093
            - name: KAFKA_ADVERTISED_LISTENERS
              value: SASL_SSL://$(HOST):9092
            - name: KAFKA_DEFAULT_REPLICATION_FACTOR
              value: "3"
            - name: KAFKA_TIDEMARK_HTTP_LISTEN
              value: ":8080"
            - name: KAFKA_TIDEMARK_HTTP_TLS_ENABLE
              value: "true"
            - name: KAFKA_TIDEMARK_HTTP_ALLOWED_HOSTS
              value: tidemark,tidemark.$(NAMESPACE),tidemark.$(NAMESPACE).svc,tidemark.$(NAMESPACE).svc.cluster.local,$(HOST).cluster.local
          ports:
            - {name: kafka, containerPort: 9092}
            - {name: controller, containerPort: 9093}
            - {name: http, containerPort: 8080}
          # Recovering large logs after a crash can take minutes.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 900
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/tidemark}
            # A pod sees no other node's key.
            - {name: settings, mountPath: /etc/tidemark/server.properties, subPathExpr: server-$(NODE).properties, readOnly: true}
      volumes:
        - name: settings
          secret: {secretName: tidemark, defaultMode: 288} # 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
