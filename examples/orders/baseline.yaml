flow:
  - resource: /orders/{id}
    count: 100
