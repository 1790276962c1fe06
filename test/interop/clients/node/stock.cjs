// A producer with kafkajs's defaults, which speaks the line protocol of process_test.go.
// Arguments: servers, topic. It uses TLS if STOCK_TLS is "on".
const readline = require('node:readline');
const { Kafka } = require('kafkajs');

const [servers, topic] = process.argv.slice(2);
const kafka = new Kafka({ clientId: 'shop', brokers: servers.split(','), ssl: process.env.STOCK_TLS === 'on' });

/** @returns {Promise<void>} */
async function produce() {
  const producer = kafka.producer();
  await producer.connect();
  for await (const line of readline.createInterface({ input: process.stdin })) {
    // A retry spreads the records that have no key over the partitions anew.
    const messages = line.split(' ').slice(1).map((value, i) => ({ key: i % 2 ? value : null, value }));
    await producer.send({ topic, messages }).then(
      () => console.log('acked'),
      (error) => console.log(`failed ${error}`),
    );
  }
  process.exit(0);
}

produce();
