// Speaks the line protocol of process_test.go. Arguments: servers, topic.
const readline = require('node:readline');
const { CompressionTypes, Kafka, Partitioners, logLevel } = require('kafkajs');

const [servers, topic] = process.argv.slice(2);
const kafka = new Kafka({ brokers: servers.split(','), logLevel: logLevel.WARN });
const codecs = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP };

/** @returns {Promise<void>} */
async function consume() {
  // kafkajs looks for a new coordinator only once it has run out of retries, and then
  // waits for its own old session to end.
  const consumer = kafka.consumer({ groupId: topic, maxWaitTimeInMs: 500, sessionTimeout: 10000, retry: { retries: 2 } });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({ eachMessage: async ({ message }) => console.log(`read ${message.value}`) });
}

/** @returns {Promise<void>} */
async function produce() {
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [codec, ...values] = line.split(' ');
    const messages = values.map((value) => ({ key: value, value }));
    await producer.send({ topic, compression: codecs[codec], messages }).then(
      () => console.log('acked'),
      (error) => console.log(`failed ${error}`),
    );
  }
  process.exit(0);
}

consume();
produce();
