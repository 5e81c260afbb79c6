# docker compose exec -T gateway headrace apply - < deploy/demo/streams.yml
connections:
  - {name: shop, type: mysql, host: demo-mysql, port: 3306, database: shop, username: demo, password: "{{ DEMO }}"}
  - {name: warehouse, type: postgresql, host: demo-postgres, port: 5432, username: demo, password: "{{ DEMO }}"}
streams:
  - name: demo
    mode: cdc
    source:
      connections: [{connection: shop}]
      options: {initialSnapshot: {enabled: true}}
    target:
      connection: warehouse
      spec: {db: {database: shop}}
